package sandbox

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// The kernel's layers are tested here without the guards in Python.
func TestTheKernelAloneProtectsFiles(t *testing.T) {
	root := t.TempDir()
	t.Setenv("HOME", root)
	t.Setenv("XDG_CACHE_HOME", "")
	t.Setenv("TORCHINDUCTOR_CACHE_DIR", filepath.Join(root, "inductor"))
	here, outside, allowed :=
		filepath.Join(root, "a, b:c"), filepath.Join(root, "outside"), filepath.Join(root, "allowed")
	for _, dir := range []string{here, outside, allowed} {
		if err := errors.Join(os.Mkdir(dir, 0o700),
			os.WriteFile(filepath.Join(dir, "last.pt"), []byte("precious\n"), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	t.Chdir(here)
	const script = `cat last.pt; echo rubbish > last.pt; touch new; rm -f ../outside/last.pt; echo kept > ` +
		`../allowed/last.pt; cat last.pt; ls . ../outside`
	for kind, seen := range map[string]string{
		Overlay:  "precious rubbish .: last.pt new ../outside:",
		Landlock: "precious precious .: last.pt ../outside: last.pt",
		Python:   "precious precious .: last.pt ../outside: last.pt",
	} {
		box, err := New(kind, []string{allowed})
		if err != nil {
			t.Fatal(err)
		}
		for range 2 { // the second run starts from a clean layer
			cmd, err := box.Command([]string{"sh", "-c", script}, nil)
			if err != nil {
				t.Fatal(err)
			}
			if output, _ := cmd.Output(); strings.Join(strings.Fields(string(output)), " ") != seen {
				t.Errorf("under %s the program saw %q", kind, output)
			}
		}
		box.Close()
		after, _ := exec.CommandContext(t.Context(), "sh", "-c",
			"cat * ../outside/* ../allowed/*; echo > ../allowed/last.pt").Output()
		if _, err := os.Stat(box.Dir); string(after) != "precious\nprecious\nkept\n" || err == nil {
			t.Errorf("after %s the files hold %q, and the scratch folder is gone: %v", kind, after, err != nil)
		}
	}
}

func TestTheKernelProtectsAUserWhoIsNotRoot(t *testing.T) {
	dir, err := os.MkdirTemp("/tmp", "feedtune-test-")
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(dir)
	self, _ := os.ReadFile("/proc/self/exe")
	again := exec.CommandContext(t.Context(), filepath.Join(dir, "test"), "-test.run=TestTheKernelAloneProtectsFiles")
	if err := errors.Join(os.Chmod(dir, 0o755), os.WriteFile(again.Path, self, 0o755)); err != nil {
		t.Fatal(err)
	}
	again.Dir, again.Env = dir, []string{"PATH=/usr/bin:/bin"}
	if os.Geteuid() == 0 {
		again.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 12345, Gid: 12345}}
	}
	if output, err := again.CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, output)
	}
}
