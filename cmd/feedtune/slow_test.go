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

// scripts/test.sh picks the tests of this tier by the start of their names. The parallel ones follow the others.

func TestSlowScriptsThatMeasureTheCores(t *testing.T) { scripts{}.run(t, "testdata/slow/alone/*") }

func TestSlowScripts(t *testing.T) {
	t.Parallel()
	scripts{sideBySide: true}.run(t, "testdata/slow/*")
}

func TestSlowScriptsOnSlurm(t *testing.T) {
	t.Parallel()
	scripts{variables: testenv.StartSlurm(t)}.run(t, "testdata/slow/slurm/*")
}

// feedtune reaches into DataLoader, whose insides change.
func TestSlowScriptsOnOtherPyTorches(t *testing.T) {
	t.Parallel()
	for _, age := range []string{"oldest", "newest"} {
		t.Run(age, func(t *testing.T) {
			t.Parallel()
			scripts{environment: age, sideBySide: true}.run(t, "testdata/script", "testdata/script-errors",
				"testdata/nodes", "testdata/live", "testdata/slow/validation", "testdata/slow/same-training")
			unit := exec.CommandContext(t.Context(), testenv.Tool(t, age+"/bin/python"), "-B", "-m", "unittest",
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
func TestSlowGuides(t *testing.T) {
	t.Parallel()
	onSlurm := scripts{variables: testenv.StartSlurm(t)}
	guides, _ := filepath.Glob(testenv.Path("docs/guides/*.md"))
	for _, page := range append(guides, testenv.Path("docs/getting-started.md")) {
		page, _ = filepath.Rel(testenv.Path("."), page)
		t.Run(filepath.Base(page), func(t *testing.T) { onSlurm.runPage(t, page, "true") })
	}
}

func TestSlowScriptsOfTheWheel(t *testing.T) {
	t.Parallel()
	wheel := map[string]string{"WHEEL": buildWheel(t, testenv.Path("."))}
	scripts{variables: wheel, sideBySide: true}.run(t, "testdata/slow/wheel/*")
	for _, python := range []string{"python39", "python314"} {
		t.Run(python, func(t *testing.T) {
			t.Parallel()
			scripts{environment: python, variables: wheel}.run(t, "testdata/slow/conda/*")
		})
	}
}

func TestSlowBuildOfTheWheelFromAGitURL(t *testing.T) {
	buildWheel(t, "git+file://"+testenv.Path("."))
}

func TestSlowBuildWithoutCgoSaysSoWhenItStarts(t *testing.T) {
	run := exec.CommandContext(t.Context(), "go", "run", ".", "host")
	run.Env = append(os.Environ(), "CGO_ENABLED=0")
	output, err := run.CombinedOutput()
	if text := string(output); err != nil || !strings.Contains(text, "built without cgo") ||
		!strings.Contains(text, "cores") {
		t.Errorf("%v: %s", err, text)
	}
}
