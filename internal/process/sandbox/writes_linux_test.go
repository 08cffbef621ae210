package sandbox

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/feedtune/feedtune/internal/testing/testenv"
)

// A write runs in a folder that holds the files old and dir/old, and a link to the first.
// It reads back what it wrote. Under the kinds in refused it may raise, and must still do no harm.
type write struct{ name, code, refused string }

const guardsOnly = Landlock + " " + Python

var plainWrites = []write{
	{"overwrite", `open("old", "w").write("x"); assert text("old") == "x"`, ""},
	{"append-through-link", `open("link", "a").write("x"); assert text("old") == "goodx"`, ""},
	{"update", `open("old", "r+").write("x"); assert text("old") == "xood"`, ""},
	{"create", `os.makedirs("a/b"); Path("a/b/c").write_text("x"); assert os.listdir("a/b") == ["c"]`, ""},
	{"truncate", `os.truncate("old", 1); assert text("old") == "g"`, ""},
	{"remove", `os.remove("old"); assert "old" not in os.listdir()`, ""},
	{"remove-tree", `import shutil; shutil.rmtree("dir"); assert not os.path.exists("dir")`, ""},
	{"replace", `Path("new").write_text("x"); os.replace("new", "old"); assert text("old") == "x"`, ""},
	{"replace-from-tmp", `import tempfile; os.replace(tempfile.mkstemp()[1], "old"); assert text("old") == ""`, ""},
	{"rename-folder", `os.rename("dir", "dir.1"); os.mkdir("dir"); assert text("dir.1/old") == "good" and not ` +
		`os.listdir("dir")`, ""},
	{"copy-tree", `import shutil; shutil.copytree("dir", "copy"); assert text("copy/old") == "good"`, ""},
	{"hard-link", `os.link("old", "twin"); open("twin", "a").write("x"); assert text("twin") == "goodx"`, ""},
	{"symlink", `os.symlink("dir", "latest"); assert text("latest/old") == "good"`, ""},
	{"fifo", `os.mkfifo("pipe"); assert Path("pipe").is_fifo()`, ""},
	{"chmod", `os.chmod("old", 0o600)`, ""},
	{"chmod-descriptor", `os.fchmod(os.open("old", os.O_RDONLY), 0o600)`, ""},
	{"times", `os.utime("old", (1, 1))`, ""},
	{"folder-descriptor", `os.write(os.open("old", os.O_WRONLY, dir_fd=os.open("dir", os.O_RDONLY)), b"x"); assert ` +
		`text("dir/old") == "xood"`, ""},
	{"mmap", `import mmap; m = mmap.mmap(os.open("old", os.O_RDWR), 0); m[:1] = b"x"; m.flush(); assert text("old") ` +
		`== "xood"`, ""},
	{"chdir", `os.mkdir("o"); here = os.getcwd(); os.chdir("o"); Path("f").write_text(text("../old")); assert ` +
		`os.getcwd() == here + "/o" and text(here + "/o/f") == "good"`, ""},
	{"sqlite", `import sqlite3; sqlite3.connect("db").execute("create table t(a)"); ` +
		`sqlite3.connect("file:db?mode=rw", uri=True).execute("drop table t")`, ""},
	{"child", `python("open('old', 'w').write('x')", env={"PYTHONPATH": "."}); assert text("old") == "x"`, ""},
	{"isolated-child", `python("open('old', 'w').write('x')", "-I"); assert text("old") == "x"`, guardsOnly},
	{"raw-file", `import io; io.FileIO("old", "w").write(b"x"); assert text("old") == "x"`, guardsOnly},
	{"native", `import ctypes; c = ctypes.CDLL(None); assert not any([c.truncate(b"old", 0), c.unlink(b"dir/old"), ` +
		`c.creat(b"new", 0o600) < 0])`, guardsOnly},
	{"native-through-link", `import ctypes; c = ctypes.CDLL(None); assert c.write(c.open(b"dir/../link", 1), ` +
		`b"x", 1) == 1`, guardsOnly},
	{"native-rename", `import ctypes; assert not ctypes.CDLL(None).rename(b"old", b"dir/old")`, guardsOnly},
	{"native-metadata", `import ctypes; c = ctypes.CDLL(None); assert not any([c.chmod(b"old", 0o400), ` +
		`c.fchmod(c.open(b"dir/old", 0), 0o400)])`, guardsOnly},
	{"shell", `shell("echo x > old; touch dir/new; mv dir dir.1"); assert text("old") == "x\n" and text("dir.1/old") ` +
		`== "good"`, guardsOnly},
}

var libraryWrites = []write{
	{"torch", `import torch; torch.save(1, "old"); assert torch.load("old") == 1`, ""},
	{"torchscript", `import torch; torch.jit.script(torch.nn.Linear(1, 1)).save("old"); torch.jit.load("old")`, ""},
	{
		"traced-function",
		`import torch; torch.jit.trace(torch.neg, torch.ones(1)).save("old"); torch.jit.load("old")`, "",
	},
	{"torch-package", "import torch.package as p\nwith p.PackageExporter('old') as e: e.save_text('a', 'b', " +
		"'x')\nassert p.PackageImporter('old').load_text('a', 'b') == 'x'", ""},
	{"torch-mapped", `import torch; torch.from_file("old", True, 4, dtype=torch.uint8).fill_(120); assert ` +
		`text("old") == "xxxx"`, ""},
	{"async-checkpoint",
		`import torch, torch.distributed.checkpoint as c
c.async_save({"w": torch.ones(1)}, checkpoint_id="dir").result()
w = {"w": torch.zeros(1)}; c.load(w, checkpoint_id="dir"); assert w["w"] == 1`, ""},
	{"safetensors", `import numpy, safetensors.numpy as s; s.save_file({"w": numpy.ones(1)}, "old"); assert ` +
		`list(s.load_file("old")) == ["w"]`, ""},
	{"memmap", `import numpy; m = numpy.memmap("old"); m[0] = 120; m.flush(); assert text("old") == "xood"`, ""},
	{"tokenizers",
		`import tokenizers as t; os.mkdir("o"); k = t.Tokenizer(t.models.BPE())
k.save("o/t.json"); k.save("old"); k.model.save("o")
t.Tokenizer.from_file("o/t.json"); assert "vocab.json" in os.listdir("o")`, ""},
	{"parquet", `import pyarrow as a, pyarrow.parquet as q; q.write_table(a.table({"a": [1]}), "old"); assert ` +
		`len(q.read_table("old")) == 1`, ""},
	{"arrow", `import datasets; assert datasets.Dataset.from_dict({"a": [1]}).map(lambda r: r, ` +
		`cache_file_name="cache/c.arrow")[0] == {"a": 1}`, ""},
	{"hdf5", `import h5py
with h5py.File("old", "w") as f: f["a"] = 1
with h5py.File("old", "a") as f: f["b"] = 2
assert list(h5py.File("old")) == ["a", "b"]`, ""},
	{"torchvision", `import torch, torchvision.io as v; v.write_png(torch.zeros(1, 2, 2, dtype=torch.uint8), "old"); ` +
		`assert v.read_image("old").shape == (1, 2, 2)`, ""},
	{"hydra", `import hydra; sys.argv[1:], kept = ["hydra.job.chdir=true", "hydra.run.dir=o/1"], sys.argv[1:]
try: hydra.main(version_base=None)(lambda _: Path("f").write_text("x"))()
finally: sys.argv[1:] = kept
assert text("o/1/f") == "x" and os.path.exists("o/1/.hydra/config.yaml")`, ""},
}

// digest covers each entry's name, kind, permissions and content, and the time of each file.
func digest(t *testing.T, root string) string {
	t.Helper()
	sum := sha256.New()
	err := filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		target, _ := os.Readlink(path)
		fmt.Fprintln(sum, path, info.Mode(), target)
		if info.Mode().IsRegular() {
			var text []byte
			text, err = os.ReadFile(path)
			fmt.Fprintln(sum, info.ModTime(), string(text))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// newHome gives the test a home folder of its own, and no cache variables.
func newHome(t *testing.T) string {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("XDG_CACHE_HOME", "")
	for _, c := range knownCaches(home) {
		t.Setenv(c.variable, "")
		must(t, os.Unsetenv(c.variable))
	}
	return home
}

func tempDirIn(t *testing.T, parent string) string {
	dir, err := os.MkdirTemp(parent, "test-")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func plant(t *testing.T, places []string, writes []write) {
	for _, place := range places {
		for _, w := range writes {
			dir := filepath.Join(place, w.name)
			must(t, os.MkdirAll(dir+"/dir", 0o770), os.WriteFile(dir+"/old", []byte("good"), 0o660),
				os.WriteFile(dir+"/dir/old", []byte("good"), 0o660), os.Symlink("old", dir+"/link"))
		}
	}
}

// runWrites has one process make all the writes in all the places.
func runWrites(t *testing.T, box *Sandbox, python, script string, places []string, writes []write) {
	codes, before := map[string]string{}, map[string]string{}
	for _, w := range writes {
		codes[w.name] = w.code
		for _, place := range places {
			before[place+"/"+w.name] = digest(t, place+"/"+w.name)
		}
	}
	for _, place := range places {
		before[place] = digest(t, place)
	}
	table, _ := json.Marshal(codes)
	cmd, err := box.Command(append([]string{python, script, string(table)}, places...), []string{"HF_HUB_OFFLINE=1"})
	must(t, err)
	output, err := cmd.CombinedOutput()
	var failures map[string]string
	if lines := bytes.Split(bytes.TrimSpace(output), []byte("\n")); err != nil ||
		json.Unmarshal(lines[len(lines)-1], &failures) != nil {
		t.Fatalf("%v: %s", err, output)
	}
	for _, place := range places {
		for _, w := range writes {
			dir := place + "/" + w.name
			if failures[dir] != "" && !strings.Contains(w.refused, box.Kind) {
				t.Errorf("%s failed: %s", dir, failures[dir])
			}
			// Without protection each write must show, or it would test nothing.
			if changed := digest(t, dir) != before[dir]; changed != (box.Kind == None) {
				t.Errorf("%s has changed: %v", dir, changed)
			}
		}
		if box.Kind != None && digest(t, place) != before[place] {
			t.Errorf("the tree %s has changed", place)
		}
	}
}

func TestNoKindOfWriteGetsThroughAnyKindOfProtection(t *testing.T) {
	python := testenv.Python(t)
	script := testenv.Path("internal/process/sandbox/testdata/writes.py")
	for _, kind := range Kinds() {
		t.Run(kind, func(t *testing.T) {
			home, writes := newHome(t), plainWrites
			if kind == Overlay || testenv.All { // the libraries take long to import
				writes = slices.Concat(plainWrites, libraryWrites)
			}
			places := []string{home + "/job", home + "/store", tempDirIn(t, sharedMemoryDir)}
			if kind == None {
				places = places[:1]
			}
			plant(t, places, writes)
			t.Chdir(places[0])
			for _, c := range knownCaches(home) {
				t.Setenv(c.variable, home+"/store")
			}
			box, err := New(kind, nil)
			must(t, err)
			runWrites(t, box, python, script, places, writes)
			box.Close()
			if entries, _ := os.ReadDir(places[len(places)/2]); len(entries) != len(writes) {
				t.Errorf("%d entries are left of %d", len(entries), len(writes))
			}
		})
	}
}

const systemPython = "/usr/bin/python3"

// The folders belong to a colleague and to a group of which the user is a member.
func TestAGroupsFoldersTakeEveryWrite(t *testing.T) {
	if root := os.Getenv("GROUP_FOLDER"); root != "" {
		box, err := New(Overlay, nil)
		must(t, err)
		defer box.Close()
		large := write{name: "large", code: `open("old", "w").write("x"); os.rename("dir", "d"); assert text("old") ` +
			`== "x" and os.listdir("d") == ["old"]`}
		runWrites(t, box, systemPython, root+"/writes.py", []string{root + "/job"},
			append(slices.Clone(plainWrites), large))
		return
	}
	testenv.Python(t)
	owner, group, user := 12346, 12347, &syscall.Credential{Uid: 12345, Gid: 12345, Groups: []uint32{12347}}
	if os.Geteuid() != 0 { // only root can give a folder away, so it stays the user's, in a second group
		groups, _ := os.Getgroups()
		if groups = slices.DeleteFunc(groups, func(g int) bool { return g == os.Getegid() }); len(groups) == 0 {
			t.Skip("it needs root, or a user with a second group")
		}
		owner, group, user = os.Geteuid(), groups[0], nil
	}
	root := tempDirIn(t, "/tmp")
	plant(t, []string{root + "/job"}, append(slices.Clone(plainWrites), write{name: "large"}))
	self, _ := os.ReadFile("/proc/self/exe")
	script, _ := os.ReadFile("testdata/writes.py")
	must(t, os.Truncate(root+"/job/large/old", 2*largestCopiedFile),
		os.Truncate(root+"/job/large/dir/old", 2*largestCopiedFile),
		os.WriteFile(root+"/test", self, 0o755), os.WriteFile(root+"/writes.py", script, 0o644))
	must(t, filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode()&fs.ModeSymlink == 0 {
			owners := info.Mode() & 0o700
			err = os.Chmod(path, owners|owners>>3)
		}
		return errors.Join(err, os.Lchown(path, owner, group))
	}))
	again := exec.CommandContext(t.Context(), root+"/test", "-test.run=^"+t.Name()+"$")
	again.Dir, again.Env = root+"/job", []string{"PATH=/usr/bin:/bin", "GROUP_FOLDER=" + root}
	again.SysProcAttr = &syscall.SysProcAttr{Credential: user}
	if output, err := again.CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, output)
	}
}
