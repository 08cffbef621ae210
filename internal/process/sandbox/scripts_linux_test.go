package sandbox

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/feedtune/feedtune/internal/testing/testenv"
)

func open(t *testing.T, kind string) *Sandbox {
	t.Helper()
	box, err := New(kind, nil)
	must(t, err)
	t.Cleanup(box.Close)
	return box
}

func run(t *testing.T, box *Sandbox, arguments ...string) {
	t.Helper()
	cmd, err := box.Command(arguments, nil)
	must(t, err)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("under %s: %v: %s", box.Kind, err, output)
	}
}

func TestTheHubIsOnlyRead(t *testing.T) {
	python := testenv.Python(t)
	t.Chdir(newHome(t))
	run(t, open(t, Overlay), python, testenv.Path("internal/process/sandbox/testdata/hub.py"))
}

func TestMappedDataIsCopiedOnlyOnceItIsWritten(t *testing.T) {
	python := testenv.Python(t)
	t.Chdir(newHome(t))
	const size = largeCopy
	must(t, os.WriteFile("big", make([]byte, size), 0o600))
	time.Sleep(20 * time.Millisecond) // a file's time is coarse, and this one must be older than the layer
	before := digest(t, "big")
	for _, kind := range []string{Overlay, Landlock, Python} {
		box := open(t, kind)
		run(t, box, python, "-c",
			`import numpy; m = numpy.memmap("big", "f4", offset=8); assert m.flags.writeable and not m.any()`)
		if warning := box.CopyWarning(); warning != "" {
			t.Errorf("under %s: %s", kind, warning)
		}
		run(t, box, python, "-c", `open("big", "r+b")`)
		if warning := box.CopyWarning(); !strings.HasPrefix(warning, "64 MiB of files such as big ") {
			t.Errorf("under %s a copy gave the warning %q", kind, warning)
		}
		run(t, box, python, "-c",
			`import numpy; m = numpy.memmap("big", "f4", offset=8); m[:2] += 1; m[-1] = 2; m[2:3] += 3
assert numpy.fromfile("big", "f4")[[1, 2, 3, 4, -1]].tolist() == [0, 1, 1, 3, 2]`)
	}
	if digest(t, "big") != before {
		t.Error("the file has changed")
	}
}

func TestDownloadsPersistWhereACacheHoldsNothingOfTheUsers(t *testing.T) {
	home := newHome(t)
	t.Chdir(t.TempDir())
	must(t, os.MkdirAll(home+"/store/datasets", 0o700), os.WriteFile(home+"/store/datasets/mine", nil, 0o600))
	t.Setenv("HF_HOME", home+"/store")
	t.Setenv("TRITON_CACHE_DIR", home+"/new/triton")
	run(t, open(t, Overlay), "sh", "-c",
		"cd; touch .cache/torch/a store/hub/a new/triton/a store/a store/datasets/a; rm store/datasets/mine")
	for path, kept := range map[string]bool{
		".cache/torch/a": true, "store/hub/a": true, "new/triton/a": true, "store/datasets/mine": true,
		"store/a": false, "store/datasets/a": false,
	} {
		if _, err := os.Stat(filepath.Join(home, path)); (err == nil) != kept {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestOneSandboxLeavesTheCachesOfAnother(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", newHome(t)+"/new")
	for _, kind := range []string{Overlay, Landlock} {
		first, err := New(kind, nil)
		must(t, err)
		second := open(t, kind)
		first.Close()
		run(t, second, "sh", "-c", "touch ~/.nv/a && rm ~/.nv/a")
	}
}

func TestSharedMemoryWorksAndOthersSegmentsStay(t *testing.T) {
	python := testenv.Python(t)
	t.Chdir(newHome(t))
	theirs, err := os.CreateTemp(sharedMemoryDir, "test-")
	must(t, err)
	defer os.Remove(theirs.Name())
	must(t, theirs.Truncate(1), theirs.Close())
	for _, kind := range []string{Overlay, Landlock, Python} {
		run(t, open(t, kind), python, "-c", `import multiprocessing as p, os, sys
from multiprocessing.shared_memory import SharedMemory
own, value = SharedMemory(create=True, size=1), p.Value("i")
def work(): same = SharedMemory(own.name); same.buf[0] = value.value = 7
child = p.get_context("fork").Process(target=work); child.start(); child.join()
assert own.buf[0] == value.value == 7
own.unlink(); assert not os.path.exists("/dev/shm/" + own.name)
theirs = SharedMemory(sys.argv[1]); theirs.buf[0] = 9; theirs.unlink()`, filepath.Base(theirs.Name()))
		if text, err := os.ReadFile(theirs.Name()); string(text) != "\x00" {
			t.Fatalf("under %s it holds %q: %v", kind, text, err)
		}
	}
}
