//go:build slow

package main

import (
	"os"
	"os/exec"
	"path/filepath"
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
				"testdata/script.txtar", "testdata/script-errors.txtar", "testdata/slow/ranks.txtar",
				"testdata/nodes.txtar", "testdata/slow/validation.txtar",
				"testdata/slow/same-training.txtar", "testdata/live.txtar",
			})
			unit := exec.CommandContext(t.Context(), python, "-B", "-m", "unittest",
				"tests.forked_draws", "tests.forked_short_passes", "tests.forked_streams", "tests.forked_audit",
				"tests.forked_failures")
			unit.Dir = testenv.Path("python")
			if output, err := unit.CombinedOutput(); err != nil {
				t.Errorf("%v: %s", err, output)
			}
		})
	}
}

// The Python of the guide on notebooks runs from the wheel, in testdata/slow/wheel.
func TestTheGuides(t *testing.T) {
	t.Setenv("FEEDTUNE_TEST_SLURM", testenv.StartSlurm(t))
	guides, _ := filepath.Glob(testenv.Path("docs/guides/*.md"))
	for _, page := range append(guides, testenv.Path("docs/getting-started.md")) {
		page, _ = filepath.Rel(testenv.Path("."), page)
		t.Run(filepath.Base(page), func(t *testing.T) { runPage(t, page, "true") })
	}
}

func TestTheWheelBuildsFromAGitURL(t *testing.T) { buildWheel(t, "git+file://"+testenv.Path(".")) }

func TestABuildWithoutCgoSaysSoWhenItStarts(t *testing.T) {
	run := exec.CommandContext(t.Context(), "go", "run", ".", "host")
	run.Env = append(os.Environ(), "CGO_ENABLED=0")
	output, err := run.CombinedOutput()
	if text := string(output); err != nil || !strings.Contains(text, "built without cgo") ||
		!strings.Contains(text, "cores") {
		t.Errorf("%v: %s", err, text)
	}
}
