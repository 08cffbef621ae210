package textfile

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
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
	if err := errors.Join(os.WriteFile(file, []byte("old"), 0o600), os.Symlink(file, link), Write(link, []byte("new"))); err != nil {
		t.Fatal(err)
	}
	data, _ := os.ReadFile(file)
	info, _ := os.Stat(file)
	entries, _ := os.ReadDir(dir)
	if string(data) != "new" || info.Mode().Perm() != 0o600 || len(entries) != 2 {
		t.Errorf("%q with mode %v among %v", data, info.Mode(), entries)
	}
}
