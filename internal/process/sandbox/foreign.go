package sandbox

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A user namespace knows one user and one group, and its overlay cannot copy up what belongs to
// any other. So such folders, and small files, are put into the layer before it is mounted.
const (
	foreignFile = "foreign"

	surveyTime        = time.Second
	mostFolders       = 2000
	entriesOfAFolder  = 200 // more are a dataset
	mostCopies        = 200
	largestCopiedFile = 1 << 20
)

// surveyForeign returns the foreign paths that a command may want to change: those near the working
// folder and near the paths in its arguments and variables. It also reports whether it saw any at all.
func surveyForeign(arguments []string) (paths []string, found bool) {
	if os.Geteuid() == 0 { // root's namespace knows everybody
		return nil, false
	}
	waiting, seen, copies := startingPoints(arguments), map[string]bool{}, 0
	for end := time.Now().Add(surveyTime); len(waiting) > 0 && len(seen) < mostFolders &&
		time.Now().Before(end); waiting = waiting[1:] {
		dir, err := resolve(waiting[0])
		if err != nil || seen[dir] {
			continue
		}
		seen[dir] = true
		info, err := os.Stat(dir)
		if err != nil || info.Mode()&fs.ModeSticky != 0 || unix.Access(dir, unix.W_OK) != nil {
			continue
		}
		if isForeign(info) {
			paths, found = append(paths, dir), true
		} else if hasForeignParent(dir) && !seen[filepath.Dir(dir)] {
			paths = append(paths, dir)
		}
		for _, entry := range firstEntries(dir) {
			path := filepath.Join(dir, entry.Name())
			file, err := os.Stat(path)
			switch {
			case err != nil || entry.Name() == ".git":
			case file.IsDir():
				waiting = append(waiting, path)
			case entry.Type().IsRegular() && isForeign(file):
				found = true
				if file.Size() <= largestCopiedFile && copies < mostCopies {
					paths, copies = append(paths, path), copies+1
				}
			}
		}
	}
	return paths, found
}

// wakeAutomounts has the folders that a command names mounted now, since its own mounts see none that come later.
func wakeAutomounts(arguments []string) {
	for _, dir := range startingPoints(arguments) {
		_, _ = os.Stat(dir + "/.") // a mount point itself is not mounted by a mere look at it
	}
}

// startingPoints has a path that does not exist yet stand for the folder above it.
func startingPoints(arguments []string) []string {
	points := []string{"."}
	add := func(path string) {
		for ; path != "." && path != "/"; path = filepath.Dir(path) {
			if info, err := os.Stat(path); err == nil && info.IsDir() {
				points = append(points, path)
				return
			}
		}
	}
	for _, word := range strings.FieldsFunc(strings.Join(arguments, " "), func(r rune) bool {
		return strings.ContainsRune(" =,;>'\"", r)
	}) {
		add(word)
	}
	for _, variable := range os.Environ() {
		if _, value, _ := strings.Cut(variable, "="); filepath.IsAbs(value) && !strings.Contains(value, ":") {
			add(value)
		}
	}
	return points
}

func firstEntries(dir string) []fs.DirEntry {
	folder, err := os.Open(dir)
	if err != nil {
		return nil
	}
	defer folder.Close()
	entries, _ := folder.ReadDir(entriesOfAFolder) // what cannot be listed is left to the guards
	return entries
}

func isForeign(info fs.FileInfo) bool {
	owner := info.Sys().(*syscall.Stat_t)
	return int(owner.Uid) != os.Geteuid() || int(owner.Gid) != os.Getegid()
}

// hasForeignParent matters because an overlay copies up every folder on the way to a file.
func hasForeignParent(dir string) bool {
	for dir = filepath.Dir(dir); dir != "/"; dir = filepath.Dir(dir) {
		if info, err := os.Stat(dir); err == nil && isForeign(info) {
			return true
		}
	}
	return false
}
