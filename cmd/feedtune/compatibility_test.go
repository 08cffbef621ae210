//go:build slow

package main

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/feedtune/feedtune/internal/testing/testenv"
)

// A trainer is a row of the table of trainers in docs/reference/compatibility.md.
type trainer struct {
	name, library, entry, command string
	// says is the part of the answer that speaks the trainer's language.
	says string
	// budget is for a job whose probes are slow.
	budget string
	// pythonPath has a sitecustomize that slows a command's own dataset down.
	pythonPath string
}

var trainers = []trainer{
	{name: "trainer", library: "transformers", entry: "`Trainer.train`, with gradient accumulation",
		command: "python trainer.py --output_dir out --use_cpu true --report_to none --gradient_accumulation_steps 4",
		says:    `add --dataloader_num_workers=\d+`},
	{name: "streaming", library: "datasets", entry: "a streaming dataset under `Trainer.train`",
		command: "python streaming.py", says: `give TrainingArguments dataloader_num_workers=\d+`},
	{
		name: "embed", library: "transformers", entry: "`BertModel`, for inference", command: "python embed.py",
		says: `embed.py:\d+ num_workers=\d+`,
	},
	{
		name: "lightning", library: "lightning", entry: "`LightningCLI` fit, with validation",
		command: "python with_lightning.py fit", says: `add --data.num_workers=\d+`,
	},
	{name: "dispatcher", library: "accelerate", entry: "`Accelerator.prepare` on a stream, dispatched to two ranks",
		command: "torchrun --nproc-per-node 2 --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1 " +
			"dispatcher.py", says: `num_workers=\d+`},
	{
		name: "hydra", library: "hydra-core", entry: "`hydra.main`", command: "python with_hydra.py",
		says: `add data.train.num_workers=\d+`,
	},
	{name: "yolo", library: "ultralytics", entry: "`yolo train`",
		pythonPath: "boxes",
		command:    "yolo train model=yolo11n.yaml data=boxes.yaml imgsz=32 batch=8 plots=false epochs=EPOCHS",
		says:       `add workers=\d+`, budget: "2m"},
	{
		name: "timm", library: "timm", entry: "`create_loader` with `MultiEpochsDataLoader`",
		command: "python with_timm.py", says: `give create_loader num_workers=\d+`,
	},
	{
		name: "monai", library: "monai", entry: "`ThreadDataLoader`", command: "python with_monai.py",
		says: `num_workers=\d+`,
	},
	{
		name: "stateful", library: "torchdata", entry: "`StatefulDataLoader`, with checkpoints",
		command: "python stateful.py", says: `state_fixes_workers`,
	},
	{
		name: "litdata", library: "litdata", entry: "`StreamingDataLoader`, with checkpoints",
		command: "python with_litdata.py", says: `state_fixes_workers`,
	},
	{
		name: "keras", library: "keras", entry: "`Model.fit` on JAX, from a DataLoader",
		command: "python with_keras.py", says: `num_workers=\d+`,
	},
	{
		name: "grain-keras", library: "grain", entry: "an `IterDataset` under Keras' `Model.fit`",
		command: "python grain_dataset.py", says: `num_threads=\d+`,
	},
	{
		name: "grain", library: "grain", entry: "`DataLoader` in a JAX loop, with checkpoints",
		command: "python grain_loader.py", says: `num_threads=\d+`, budget: "40s",
	},
}

func (r trainer) row(t testing.TB) string {
	requirements, _ := os.ReadFile(testenv.Path("scripts/requirements.txt"))
	version := regexp.MustCompile(`(?m)^` + r.library + `==(.*)`).FindSubmatch(requirements)
	if version == nil {
		t.Fatalf("%s is not pinned", r.library)
	}
	return fmt.Sprintf("| %s %s | %s |", r.library, version[1], r.entry)
}

// A trainingJob is a trainer in a folder of its own.
type trainingJob struct {
	testing.TB
	trainer
	home, dir string
}

func (j trainingJob) reset() {
	if err := os.RemoveAll(j.dir); err != nil {
		j.Fatal(err)
	}
	if err := os.CopyFS(j.dir, os.DirFS("testdata/compatibility")); err != nil {
		j.Fatal(err)
	}
}

// start returns what the job printed, and the samples that it saw.
func (j trainingJob) start(epochs int, before ...string) (output string, seen []string) {
	words := slices.Concat(before, strings.Fields(strings.ReplaceAll(j.command, "EPOCHS", fmt.Sprint(epochs))))
	if !slices.Contains(before, "tune") { // the studies beside this job need steady rates to confirm a gain
		words = append([]string{"nice", "-n", "19"}, words...)
	}
	log := filepath.Join(j.TempDir(), "seen")
	cmd := exec.CommandContext(j.Context(), "env", words...)
	cmd.Dir, cmd.Env = j.dir, append(os.Environ(), "PATH="+filepath.Dir(testenv.Python(j))+":"+os.Getenv("PATH"),
		"HOME="+j.home, "FEEDTUNE_DB="+j.home+"/db",
		"PYTHONPATH="+j.pythonPath, "SEEN="+log, fmt.Sprint("EPOCHS=", epochs), "PYTHONDONTWRITEBYTECODE=1",
		"GLOO_SOCKET_IFNAME=lo", "GORACE=atexit_sleep_ms=0", noSpinning,
		"HF_HUB_OFFLINE=1", "HF_ENDPOINT=http://127.0.0.1:9", "YOLO_OFFLINE=true", "YOLO_CONFIG_DIR="+j.home)
	printed, err := cmd.CombinedOutput()
	if err != nil {
		j.Fatalf("%v: %v\n%s", words, err, printed)
	}
	logs, _ := filepath.Glob(log + "*") // a study's are discarded
	for _, path := range logs {
		text, _ := os.ReadFile(path)
		seen = append(seen, strings.Fields(string(text))...)
	}
	return string(printed), seen
}

var timeInName = regexp.MustCompile(`tfevents.*`)

func (j trainingJob) files() map[string][sha256.Size]byte {
	files := map[string][sha256.Size]byte{}
	err := filepath.WalkDir(j.dir, func(path string, _ fs.DirEntry, err error) error {
		text, _ := os.ReadFile(path) // a folder has none
		files[timeInName.ReplaceAllString(strings.TrimPrefix(path, j.dir), "")] = sha256.Sum256(text)
		return err
	})
	if err != nil {
		j.Fatal(err)
	}
	return files
}

func (r trainer) job(t testing.TB) trainingJob {
	j := trainingJob{t, r, t.TempDir(), filepath.Join(t.TempDir(), "job")}
	// Ultralytics would download a font.
	if err := os.CopyFS(j.home, os.DirFS("testdata/compatibility/home")); err != nil {
		t.Fatal(err)
	}
	j.reset()
	return j
}

// A plainRun is what the job does without feedtune.
type plainRun struct {
	epochs         int
	samples, files []string
}

func (r trainer) runPlain(t testing.TB, epochs int) plainRun {
	j := r.job(t)
	_, samples := j.start(epochs)
	return plainRun{epochs, samples, slices.Sorted(maps.Keys(j.files()))}
}

// compare tunes the job, and then runs it.
func (r trainer) compare(t testing.TB, plain plainRun) {
	j := r.job(t)
	untouched := j.files()
	answer, _ := j.start(1000, "feedtune", "tune", "--study", "s", "--budget", cmp.Or(r.budget, "25s"), "--")
	if t.Log(answer); !regexp.MustCompile(r.says).MatchString(answer) || !maps.Equal(j.files(), untouched) {
		t.Errorf("the study changed the folder, or lacks %q", r.says)
	}
	j.against(plain, "applying the settings", "--study", "s")
}

// against holds `run` with those flags to the plain job's samples and files.
func (j trainingJob) against(plain plainRun, says string, flags ...string) {
	output, samples := j.start(plain.epochs, slices.Concat([]string{"feedtune", "run"}, flags, []string{"--"})...)
	j.Log(strings.Join(regexp.MustCompile(`feedtune: .*`).FindAllString(output, -1), "\n"))
	if !regexp.MustCompile(says).MatchString(output) || len(samples) == 0 || !slices.Equal(samples, plain.samples) {
		j.Errorf("run saw %d samples and the plain job %d, or others, or it did not say %q:\n%s", len(samples),
			len(plain.samples), says, output)
	}
	if files := slices.Sorted(maps.Keys(j.files())); !slices.Equal(files, plain.files) {
		j.Errorf("run left %v, and the plain job %v", files, plain.files)
	}
}

// saysLive is what `run --live` prints.
func (r trainer) saysLive() string {
	switch r.library {
	case "grain":
		return "Workers cannot be added, since the loader runs its own threads"
	case "datasets", "litdata":
		return "keeps its own settings, since .* if another order will do"
	case "ultralytics": // its mosaics draw from the pictures that it has loaded last
		return `since loading changes YOLODataset\.`
	}
	return "went from workers=|caching whole samples"
}

const compatibilityPage = "docs/reference/compatibility.md"

func TestSlowTrainers(t *testing.T) {
	t.Parallel()
	page, _ := os.ReadFile(testenv.Path(compatibilityPage))
	for _, r := range trainers {
		t.Run(r.name, func(t *testing.T) {
			t.Parallel()
			plain := r.runPlain(t, 4)
			if r.compare(t, plain); !strings.Contains(string(page), r.row(t)) {
				t.Errorf("%s lacks the row %s", compatibilityPage, r.row(t))
			}
			r.job(t).against(plain, r.saysLive(), "--live")
		})
	}
}
