package redact

import (
	"encoding/base64"
	"encoding/hex"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
)

func TestTheUsualCommandStaysReadable(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.MkdirAll("data/a8f3kq2zX1", 0o700); err != nil {
		t.Fatal(err)
	}
	command := strings.Fields(`torchrun --nproc-per-node=8 --rdzv-endpoint node01:29500 --rdzv-backend c10d
		-m torch.distributed.run train.py -lr 3e-4 --betas 0.9,0.999 --eps 0.30000000000000004
		--arch ResNet50 yolo11n.pt
		--per_device_train_batch_size 32 --lr_scheduler_type constant_with_warmup --device cuda:0 -p 8080
		--model meta-llama/Llama-3.1-8B-Instruct bert-base-uncased +model.layers=[2,2] ~callbacks loader.py:make
		--out runs/2027-01-01/exp_3 --data data/a8f3kq2zX1/new {workers} --size=4MiB --pad <pad> données.csv
		s3://my-bucket/train/shard-{000000..000099}.tar hf://datasets/HuggingFaceFW/fineweb-edu@main/sample/10BT`)
	command = append(command, "cd job && LR=0.1 python train.py > log.txt", `{"lr": 0.1, "name": "baseline"}`)
	if got := Arguments(command); !slices.Equal(got, command) {
		t.Errorf("got %q", got)
	}
}

func TestAValueThatIsNotPlainlyHarmlessIsMaskedUnderAnyName(t *testing.T) {
	for typed, want := range map[string]string{
		"--db|postgresql://u:made/up@127.0.0.1/db":           "--db|postgresql://[redacted]@127.0.0.1/db",
		"--db=mysql://u:p@madeup@127.0.0.1/db":               "--db=mysql://[redacted]@127.0.0.1/db",
		"--pw|madeup|-p|madeup|-u|me:madeup":                 "--pw|[redacted]|-p|[redacted]|-u|[redacted]",
		"--notify|http://127.0.0.1/services/T0/B0/MADE5up9x": "--notify|http://127.0.0.1/services/T0/B0/[redacted]",
		"-pMade4Up9xyz7|x=m4d3!up|123456789012345":           "[redacted]|x=[redacted]|[redacted]",
		"four-plain-words-made-up-here|qwertzuiopasdfgh":     "[redacted]|[redacted]",
		"sh|-c|login -u me:made7up && train --x m4de9Up2":    "sh|-c|login -u [redacted] && train --x [redacted]",
		`{"auth": ["me", "m4de9Up3"]}`:                       `{"auth": ["me", "[redacted]"]}`,
	} {
		masked := Arguments(strings.Split(typed, "|"))
		if got := strings.Join(masked, "|"); got != want || !slices.Equal(Arguments(masked), masked) {
			t.Errorf("got %s, want %s", got, want)
		}
		if !MayHide(strings.Split(typed, "|")) || !Fits(masked, strings.Split(typed, "|")) {
			t.Errorf("%s would not find its study again", typed)
		}
	}
	if got := Text("cannot post to /services/T0/B0/MADE5up9x"); strings.Contains(got, "MADE") {
		t.Error(got)
	}
}

func TestNoRandomKeySurvives(t *testing.T) {
	random, bytes := rand.NewChaCha8([32]byte{}), make([]byte, 24)
	for range 200 {
		_, _ = random.Read(bytes) // it cannot fail
		key := hex.EncodeToString(bytes)
		if got := Text("KeyError: '" + key + "' at https://host/hook/" + key); strings.Contains(got, key) {
			t.Error(got)
		}
		for _, key := range []string{
			key[:16], base64.StdEncoding.EncodeToString(bytes), base64.URLEncoding.EncodeToString(bytes),
		} {
			masker := masker{exists: func(string) bool { return false }, remember: func(string) {}}
			if got := masker.words([]string{"--x", key}); strings.Contains(got[1], key[len(key)-12:]) {
				t.Error(got)
			}
		}
	}
}
