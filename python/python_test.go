package python

import (
	"io/fs"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/feedtune/feedtune/internal/testing/testenv"
)

// Those of a pattern share one process, and with it one import of PyTorch. The tests that fork it
// have one of their own, which stays small and starts no threads.
func TestTheAgentsOwnTests(t *testing.T) {
	patterns := []string{"test_*.py", "forked_*.py", "cached_*.py"}
	if testenv.All {
		patterns = append(patterns, "slow_checks.py", "slow_failures.py", "slow_libraries.py")
	}
	for _, pattern := range patterns {
		output, err := exec.CommandContext(t.Context(), testenv.Python(t), "-B", "-m", "unittest", "discover", "-s",
			"tests", "-t", ".", "-p", pattern).CombinedOutput()
		if err != nil || !regexp.MustCompile(`Ran [1-9]\d* tests.*\n\nOK\n`).Match(output) {
			t.Errorf("%v: %s", err, output)
		}
	}
}

func TestEveryFileOfTheAgentIsEmbedded(t *testing.T) {
	err := filepath.WalkDir("feedtune_agent", func(path string, _ fs.DirEntry, err error) error {
		if err == nil && filepath.Ext(path) == ".py" {
			_, err = Agent.ReadFile(path)
		}
		return err
	})
	if err != nil {
		t.Error(err)
	}
}
