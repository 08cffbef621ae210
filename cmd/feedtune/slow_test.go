//go:build slow

package main

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/feedtune/feedtune/internal/testing/testenv"
)

func TestSlowScripts(t *testing.T) { runScripts(t, "testdata/slow") }

func TestSlowScriptsOnSlurm(t *testing.T) { runOnSlurm(t, "testdata/slow/slurm") }

// feedtune reaches into DataLoader, whose insides change.
func TestScriptsOnOtherPyTorches(t *testing.T) {
	for _, age := range []string{"oldest", "newest"} {
		t.Run(age, func(t *testing.T) {
			python := testenv.Tool(t, age+"/bin/python")
			runScriptsWith(t, python, []string{
				"testdata/script.txtar", "testdata/script-errors.txtar", "testdata/slow/ranks.txtar", "testdata/nodes.txtar", "testdata/slow/validation.txtar",
				"testdata/slow/same-training.txtar", "testdata/live.txtar",
			})
			unit := exec.CommandContext(t.Context(), python, "-B", "-m", "unittest", "tests.test_run", "tests.test_live")
			unit.Dir = testenv.Path("python")
			if output, err := unit.CombinedOutput(); err != nil {
				t.Errorf("%v: %s", err, output)
			}
		})
	}
}

func TestTheREADMEsExamplesAsWritten(t *testing.T) {
	// With its whole budget, the example on JPEGs ends measurably faster than its defaults.
	runREADME(t, "", "exec feedtune show\nstdout 'images.py:make_loader'\nstdout 'x faster than the baseline'\n")
}

func TestTheStaticBinaryNeedsNoLibcAndNoCheckout(t *testing.T) {
	dir := t.TempDir()
	binary := filepath.Join(dir, "feedtune")
	if output, err := exec.CommandContext(t.Context(), testenv.Path("scripts/build-static.sh"), binary).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	file, err := elf.Open(binary)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP || p.Type == elf.PT_DYNAMIC }) {
		t.Error("it is linked dynamically")
	}
	tune := exec.CommandContext(t.Context(), binary, "tune", "--budget", "4s", "--db", "x.db")
	tune.Dir, tune.Env = dir, []string{}
	if output, err := tune.CombinedOutput(); err != nil || !strings.Contains(string(output), "samples/s") {
		t.Errorf("%v: %s", err, output)
	}
}

func TestABuildWithoutCgoSaysSoWhenItStarts(t *testing.T) {
	run := exec.CommandContext(t.Context(), "go", "run", ".", "host")
	run.Env = append(os.Environ(), "CGO_ENABLED=0")
	output, err := run.CombinedOutput()
	if text := string(output); err != nil || !strings.Contains(text, "built without cgo") || !strings.Contains(text, "cores") {
		t.Errorf("%v: %s", err, text)
	}
}
