package storage

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestNodesThatShareNoLocksShareNoFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "feedtune.db")
	add := func(node, study string) {
		t.Helper()
		hostname = func() (string, error) { return node, nil }
		db, err := Open(path)
		if err != nil {
			t.Fatal(err)
		}
		defer db.Close()
		if _, err := db.EnsureStudy(study); err != nil {
			t.Fatal(err)
		}
		if _, err := db.GetStudyIDFromName("earlier"); err != nil {
			t.Errorf("%s cannot resume the earlier study: %v", node, err)
		}
	}
	defer func(usual func(string) bool) { hasLocalLocks, hostname = usual, os.Hostname }(hasLocalLocks)
	add("a", "earlier")
	before, _ := os.ReadFile(path)
	hasLocalLocks = func(string) bool { return true }
	add("a", "of-a")
	add("b", "of-b")
	db, err := OpenExisting(path)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	names, err := db.LatestStudies("", "", -1)
	slices.Sort(names)
	if after, _ := os.ReadFile(path); err != nil || !slices.Equal(names, []string{"earlier", "of-a", "of-b"}) ||
		!slices.Equal(before, after) {
		t.Errorf("a reader sees %q, error %v, and the shared file has changed: %v", names, err,
			!slices.Equal(before, after))
	}
}

func TestMountOptionsThatKeepLocksLocal(t *testing.T) {
	for want, all := range map[bool][]map[string]string{
		true:  {{"nolock": "", "local_lock": "all"}, {"local_lock": "posix"}, {"localflock": ""}},
		false: {{"local_lock": "none"}, {"local_lock": "flock"}, {"flock": ""}},
	} {
		for _, options := range all {
			if locksLocally(options) != want {
				t.Errorf("%v: want %v", options, want)
			}
		}
	}
}
