package pythonhook

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func hookFolder(t *testing.T) string {
	t.Setenv("PYTHONPATH", "")
	environment, err := Environment()
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimPrefix(environment[0], "PYTHONPATH=")
}

func TestADamagedFolderIsRepaired(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	dir := hookFolder(t)
	err := errors.Join(os.RemoveAll(filepath.Join(dir, "feedtune_agent", "script")),
		os.RemoveAll(filepath.Join(dir, standInsFolder)), os.Truncate(filepath.Join(dir, "sitecustomize.py"), 10))
	files, filesErr := agentFiles()
	if err != nil || filesErr != nil || hookFolder(t) != dir {
		t.Fatal(err, filesErr)
	}
	for name, want := range files {
		if got, err := os.ReadFile(filepath.Join(dir, name)); err != nil || string(got) != want {
			t.Errorf("%s is not whole: %v", name, err)
		}
	}
	if _, err := os.Stat(filepath.Join(dir, standInsFolder, "which")); err != nil {
		t.Error(err)
	}
}

func TestATemporaryFolderIsUsedOnlyIfItIsPrivate(t *testing.T) {
	shared := t.TempDir()
	t.Setenv("TMPDIR", shared)
	t.Setenv("XDG_CACHE_HOME", "/dev/null/cache")
	private := filepath.Dir(hookFolder(t))
	if filepath.Dir(private) != shared {
		t.Fatalf("the hook is in %s", private)
	}
	damage := map[string]func() error{
		"others may write to it": func() error { return os.Chmod(private, 0o777) },
		"it is a link": func() error {
			return errors.Join(os.Rename(private, private+"-moved"), os.Symlink(private+"-moved", private))
		},
	}
	if os.Geteuid() == 0 {
		damage["another user owns it"] = func() error { return os.Chown(private, 1, 1) }
	}
	for name, apply := range damage {
		if err := errors.Join(os.RemoveAll(private), os.Mkdir(private, 0o700), apply()); err != nil {
			t.Fatal(err)
		}
		if _, err := Environment(); err == nil {
			t.Errorf("the folder is used although %s", name)
		}
	}
}
