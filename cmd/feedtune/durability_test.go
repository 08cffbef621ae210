package main

import (
	"bufio"
	"bytes"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/testing/testenv"
)

func checkIntegrity(t *testing.T, path string) {
	t.Helper()
	db, err := sql.Open("sqlite3", "file:"+path+"?mode=ro")
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	var verdict string
	if err := db.QueryRowContext(t.Context(), "PRAGMA integrity_check").Scan(&verdict); verdict != "ok" {
		t.Fatalf("the integrity check says %q, %v", verdict, err)
	}
}

// A replay spends its real time on storing, so that is where the kills land.
func TestAHundredKillsLoseNoTrial(t *testing.T) {
	binary, db := testenv.Binary(t), filepath.Join(t.TempDir(), "db")
	random := rand.New(rand.NewPCG(1, 2))
	stored, cutShort := 0, 0
	for kill := range 100 {
		name := fmt.Sprint("study-", kill/5)
		if kill%5 == 0 {
			stored = 0
		}
		cmd := exec.CommandContext(t.Context(), binary, "tune", "--db", db, "--study", name, "--sampler", "random",
			"--budget", "100h",
			"--replay", testenv.Path("landscapes/photos.json"))
		progress, _ := cmd.StderrPipe()
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		lines, reported := bufio.NewScanner(progress), stored
		for range 1 + random.IntN(12) {
			lines.Scan()
			_, _ = fmt.Sscanf(lines.Text()[strings.Index(lines.Text(), "]")+1:], " trial %d", &reported)
		}
		time.Sleep(time.Duration(random.IntN(3000)) * time.Microsecond)
		_ = cmd.Process.Kill()
		for lines.Scan() {
			_, _ = fmt.Sscanf(lines.Text()[strings.Index(lines.Text(), "]")+1:], " trial %d", &reported)
		}
		_ = cmd.Wait()

		output, err := exec.CommandContext(t.Context(), binary, "show", "--db", db, name, "--json").Output()
		var study studies.Study
		if err == nil {
			err = json.Unmarshal(output, &study)
		}
		// A trial is reported once it is stored, so at most one more can be there.
		if extra := len(study.Trials) - reported; err != nil && reported > 0 || extra < 0 || extra > 1 {
			t.Fatalf("kill %d: %d trials were reported and %d are stored: %v", kill, reported, len(study.Trials), err)
		}
		checkIntegrity(t, db)
		if len(study.Trials) > stored && !study.Finished {
			cutShort++
		}
		stored = len(study.Trials)
	}
	if cutShort < 70 {
		t.Errorf("only %d kills met a study at work", cutShort)
	}
}

func TestEightProcessesWriteToOneDatabase(t *testing.T) {
	binary, db := testenv.Binary(t), filepath.Join(t.TempDir(), "db")
	printed := make([][]byte, 8)
	var writers errgroup.Group
	for i := range printed {
		writers.Go(func() (err error) {
			printed[i], err = exec.CommandContext(t.Context(), binary, "tune", "--db", db, "--json", "--replay",
				testenv.Path("landscapes/photos.json")).Output()
			return err
		})
	}
	if err := writers.Wait(); err != nil {
		t.Fatal(err)
	}
	names := map[string]bool{}
	for _, output := range printed {
		var study studies.Study
		_ = json.Unmarshal(output, &study)
		names[study.Name] = true
		if shown, err := exec.CommandContext(t.Context(), binary, "show", "--db", db, "--json",
			study.Name).Output(); !bytes.Equal(shown, output) {
			t.Errorf("%s does not read back as it was printed: %v", study.Name, err)
		}
	}
	if checkIntegrity(t, db); len(names) != 8 {
		t.Errorf("the names are %v", names)
	}
}

func TestInputPastALimitIsRefusedUnderACapOnMemory(t *testing.T) {
	binary, dir := testenv.Binary(t), t.TempDir()
	write := func(name, text string, size int64) {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.WriteFile(path, []byte(text), 0o600),
			os.Truncate(path, max(size, int64(len(text))))); err != nil {
			t.Fatal(err)
		}
	}
	write("huge", "{", 1<<34)
	write("flood.py", "import os\ndef make(workers=0):\n    while True:\n        os.write(4, b'x' * 65536)\n", 0)
	bomb := "param:\n  a: &a [1, 1, 1, 1, 1, 1, 1, 1]\n"
	for level := 'b'; level <= 'z'; level++ {
		bomb += fmt.Sprintf("  %c: &%[1]c [%s]\n", level, strings.Repeat("*"+string(level-1)+", ", 8))
	}
	write("bomb.yaml", bomb, 0)
	var wide []string
	for i := range 17 {
		wide = append(wide, fmt.Sprintf("--param=k%d=1..64", i))
	}
	for want, arguments := range map[string][]string{
		"over the limit of 1.0 MiB":      {"--config", "huge"},
		"/dev/zero is over the limit":    {"--config", "/dev/zero"},
		"with its aliases written out":   {"--config", "bomb.yaml"},
		"over the limit of 256 MiB":      {"--replay", "huge"},
		"a line over the limit of 1 MiB": {"flood.py:make", "--python", testenv.Python(t)},
		"knobs is over the limit of 16":  append(wide, "--", "true"+" {k0}"),
		"configurations; list fewer":     append(wide[:9:9], "--", "true"+" {k0}"),
		"--workers: ":                    {"--workers", "1..999999999999"},
		"more than 1024 values": {
			"--param", "k=" + strings.Trim(strings.ReplaceAll(fmt.Sprint(rand.Perm(2000)), " ", ","), "[]"), "--",
			"true {k}",
		},
	} {
		cmd := exec.CommandContext(t.Context(), "prlimit",
			append([]string{"--data=300000000", binary, "tune", "--db", "db"}, arguments...)...)
		cmd.Dir = dir
		if output, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(output), want) {
			t.Errorf("got %.500s, want %q", output, want)
		}
	}
}

func FuzzConfigFile(f *testing.F) {
	f.Add("budget: 1m\nworkers: [2, 4]\ncold: true\nparam:\n  a: &x [1]\n  b: *x\nmax-memory: 1GiB\n")
	path := filepath.Join(f.TempDir(), "config.yaml")
	f.Fuzz(func(t *testing.T, text string) {
		tune, _, _ := newRoot().Find([]string{"tune"})
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := applyConfig(tune, path); err != nil && !strings.Contains(err.Error(), path) {
			t.Errorf("the error does not name the file: %v", err)
		}
	})
}
