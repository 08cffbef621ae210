package textfile

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestReadTakesByteOrderMarksAndRefusesTooMuch(t *testing.T) {
	path := filepath.Join(t.TempDir(), "f")
	for _, saved := range []string{"aé", "\xef\xbb\xbfaé", "\xff\xfea\x00\xe9\x00", "\xfe\xff\x00a\x00\xe9"} {
		_ = os.WriteFile(path, []byte(saved), 0o600)
		if got, err := Read(path, 6); string(got) != "aé" || err != nil {
			t.Errorf("%q read as %q, %v", saved, got, err)
		}
	}
	for _, endless := range []string{path, "/dev/zero"} {
		if _, err := Read(endless, 5); err == nil || !strings.Contains(err.Error(), "over the limit") {
			t.Errorf("%s: %v", endless, err)
		}
	}
}

func TestWriteKeepsLinksAndPermissions(t *testing.T) {
	dir := t.TempDir()
	file, link := filepath.Join(dir, "file"), filepath.Join(dir, "link")
	if err := errors.Join(os.WriteFile(file, []byte("old"), 0o600), os.Symlink(file, link),
		Write(link, []byte("new"))); err != nil {
		t.Fatal(err)
	}
	data, _ := os.ReadFile(file)
	info, _ := os.Stat(file)
	entries, _ := os.ReadDir(dir)
	if string(data) != "new" || info.Mode().Perm() != 0o600 || len(entries) != 2 {
		t.Errorf("%q with mode %v among %v", data, info.Mode(), entries)
	}
}

func TestWriteKeepsTheOwnerAndTheOtherNames(t *testing.T) {
	owner, group := os.Getuid(), os.Getgid()
	if groups, _ := os.Getgroups(); owner == 0 {
		owner, group = 1234, 5678
	} else if len(groups) > 0 {
		group = groups[len(groups)-1]
	}
	for _, names := range [][]string{{"a"}, {"a", "b"}} {
		t.Chdir(t.TempDir())
		err := errors.Join(os.WriteFile("a", []byte("the old text"), 0o600), os.Chown("a", owner, group),
			os.Chmod("a", 0o660))
		if len(names) > 1 {
			err = errors.Join(err, os.Link("a", "b"))
		}
		if err := errors.Join(err, Write("a", []byte("new"))); err != nil {
			t.Fatal(err)
		}
		for _, name := range names {
			data, _ := os.ReadFile(name)
			info, _ := os.Stat(name)
			if status := info.Sys().(*syscall.Stat_t); string(data) != "new" || info.Mode() != 0o660 ||
				int(status.Uid) != owner || int(status.Gid) != group {
				t.Errorf("%s of %v: %q with %+v", name, names, data, status)
			}
		}
	}
}
