// Package testenv gives tests the real Python that scripts/test.sh installs, and the loaders in testdata.
package testenv

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// Python returns the interpreter that has PyTorch.
func Python(t testing.TB) string {
	t.Helper()
	return Tool(t, "venv/bin/python")
}

// Tool returns the path of something that scripts/test.sh installs. Without it the test
// is skipped, which that script counts as a failure. With -short it is always skipped.
func Tool(t testing.TB, name string) string {
	t.Helper()
	if testing.Short() {
		t.Skip("it needs", name)
	}
	cache, _ := os.UserCacheDir()
	path := filepath.Join(cmp.Or(os.Getenv("FEEDTUNE_TEST_TOOLS"), filepath.Join(cache, "feedtune-test")), name)
	if _, err := os.Stat(path); err != nil {
		t.Skipf("there is no %s; scripts/test.sh installs it", path)
	}
	return path
}

// Path returns the absolute path of a file in the repository.
func Path(name string) string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", "..", name)
}

// Binary builds the command without the race detector, for tests that start it often or cap its memory.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := buildOnce()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

var buildOnce = sync.OnceValues(func() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	path := filepath.Join(filepath.Dir(self), "built", "feedtune") // go test removes that folder
	if output, err := exec.CommandContext(context.Background(), "go", "build", "-buildvcs=false", "-o", path,
		Path("cmd/feedtune")).CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, output)
	}
	return path, nil
})

// Main runs a package's tests with a fixed seed for the property tests, unless one is given.
func Main(m *testing.M) int {
	if seed := flag.Lookup("rapid.seed"); seed != nil {
		_ = seed.Value.Set("1") // the command line is parsed later, and wins
		flag.Parse()
		if testing.Short() {
			_ = flag.Set("rapid.checks", "500") // rapid then runs a fifth, which is its usual number
		}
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
