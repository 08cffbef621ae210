package child

import (
	"crypto/rand"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
)

const (
	// Internal variables begin with an underscore, so that no knob's FEEDTUNE_NAME is one of them.
	scratchVariable = "_FEEDTUNE_SCRATCH"
	scratchPrefix   = "feedtune-"
	// ownerFile holds the host's name, and is locked while the folder is in use.
	ownerFile    = "feedtune-owner"
	lifelineFile = "lifeline"
)

// A Scratch is a private temporary folder. Close removes it; if feedtune is
// killed the janitor does, and if both are, the next NewScratch.
type Scratch struct {
	Dir    string
	owner  *os.File
	forget func()

	borrowed     []*os.File
	lifeline     *os.File
	lifelineMade sync.Once
}

// NewScratch makes a folder in $TMPDIR.
func NewScratch() (*Scratch, error) {
	s, err := NewScratchIn(os.TempDir())
	if err != nil {
		return nil,
			fmt.Errorf("cannot make a temporary folder: %w; set TMPDIR to a folder that has room and that you may "+
				"write to", err)
	}
	return s, nil
}

// NewScratchIn makes a folder in parent.
func NewScratchIn(parent string) (*Scratch, error) {
	parent, err := filepath.Abs(parent)
	if err == nil {
		parent, err = filepath.EvalSymlinks(parent)
	}
	if err != nil {
		return nil, err
	}
	sweep(parent)
	s := &Scratch{Dir: filepath.Join(parent, scratchPrefix+rand.Text()[:10])}
	s.forget = entrust(cleanupTarget{Folder: s.Dir}) // first, so that no moment is uncovered
	if err := os.Mkdir(s.Dir, 0o700); err != nil {
		s.forget()
		return nil, err
	}
	if s.owner, err = os.Create(filepath.Join(s.Dir, ownerFile)); err == nil && lock(s.owner) {
		name, _ := os.Hostname()
		_, err = s.owner.WriteString(name) // without it, nobody sweeps
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close removes the folder, and what its programs left elsewhere.
func (s *Scratch) Close() {
	for _, folder := range s.borrowed {
		_ = folder.Close()
	}
	s.remove()
	_, _ = s.owner.Close(), s.lifeline.Close()
	s.forget()
}

func (s *Scratch) remove() {
	s.RemoveLeftovers()
	for _, n := range slices.Backward(s.takeNotes(asidesFile)) { // a folder before its parent
		if n.isCurrent() {
			removeUnused(n.Path)
		}
	}
	_ = RemoveAll(s.Dir) // the answer matters more than a leftover
}

// sweep removes this user's folders whose feedtune has died on this host.
func sweep(parent string) {
	name, _ := os.Hostname()
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		dir := filepath.Join(parent, entry.Name())
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), scratchPrefix) || ownInode(dir) == 0 {
			continue
		}
		owner, err := os.OpenFile(filepath.Join(dir, ownerFile), os.O_RDWR, 0)
		if err != nil {
			continue
		}
		if written, _ := io.ReadAll(owner); len(written) > 0 && string(written) == name && lock(owner) {
			(&Scratch{Dir: dir}).remove()
		}
		_ = owner.Close()
	}
}

func lock(file *os.File) bool {
	return syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil
}

// RemoveAll also removes folders without permissions, as an overlay leaves them.
func RemoveAll(root string) error {
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700) // RemoveAll reports what matters
		}
		return nil
	})
	return os.RemoveAll(root)
}
