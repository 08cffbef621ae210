// Package testenv gives tests the real Python that scripts/test.sh installs, and the loaders in testdata.
package testenv

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
)

// Python returns the interpreter that has PyTorch. Without one the test is
// skipped, which scripts/test.sh counts as a failure.
func Python(t testing.TB) string {
	t.Helper()
	path := os.Getenv("FEEDTUNE_TEST_PYTHON")
	if cache, err := os.UserCacheDir(); path == "" && err == nil {
		path = filepath.Join(cache, "feedtune-test", "venv", "bin", "python")
	}
	if _, err := os.Stat(path); err != nil {
		t.Skip("there is no Python with PyTorch; scripts/test.sh installs one")
	}
	return path
}

// Path returns the absolute path of a file in the repository.
func Path(name string) string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", name)
}

// Binary builds the command without the race detector, for tests that start it often or cap its memory.
func Binary(t testing.TB) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "feedtune")
	if output, err := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-o", path, Path("cmd/feedtune")).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return path
}

// Main runs a package's tests with a fixed seed for the property tests, unless one is given.
func Main(m *testing.M) int {
	if seed := flag.Lookup("rapid.seed"); seed != nil {
		_ = seed.Value.Set("1") // the command line is parsed later, and wins
	}
	return m.Run()
}

// Survivors returns the processes that are still alive after a few seconds' grace.
func Survivors(pids []int) []int {
	alive := slices.Clone(pids)
	for range 100 {
		alive = slices.DeleteFunc(alive, func(pid int) bool {
			status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
			return err != nil || strings.Contains(string(status), "(zombie)")
		})
		if len(alive) == 0 {
			break
		}
		time.Sleep(50 * time.Millisecond)
	}
	return alive
}
