package child

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"syscall"

	"github.com/feedtune/feedtune/internal/host"
)

// These files in a Scratch hold a note on each line. The agent writes the first.
const leftoversFile, asidesFile = "leftovers", "asides"

// A note names a process, or a file that was created. Only what was noted is ever
// removed: whatever else appears in /dev/shm meanwhile may be another job's.
type note struct {
	Pid   int    `json:"pid,omitempty"`
	Path  string `json:"path,omitempty"`
	Inode uint64 `json:"inode,omitempty"`
}

// isCurrent reports whether the name still belongs to the file that was noted.
func (n note) isCurrent() bool { return n.Inode != 0 && ownInode(n.Path) == n.Inode }

// ownInode returns 0 for a file that is absent or another user's.
func ownInode(path string) uint64 {
	var file syscall.Stat_t
	if syscall.Lstat(path, &file) != nil || int(file.Uid) != os.Geteuid() {
		return 0
	}
	return file.Ino
}

// AlsoRemove has a link, or a folder that stays empty, removed with the Scratch.
func (s *Scratch) AlsoRemove(path string) {
	s.write(asidesFile, note{Path: path, Inode: ownInode(path)})
}

func (s *Scratch) noteProcesses(pids []int) {
	notes := make([]note, len(pids))
	for i, pid := range pids {
		notes[i].Pid = pid
	}
	s.write(leftoversFile, notes...)
}

// RemoveLeftovers removes the shared memory and temporary files of the programs
// that ran here. All of them must have ended.
func (s *Scratch) RemoveLeftovers() {
	var pids []int
	for _, n := range s.takeNotes(leftoversFile) {
		pids = append(pids, n.Pid)
		if folder, _ := filepath.EvalSymlinks(filepath.Dir(n.Path)); n.isCurrent() &&
			(folder == "/dev/shm" || folder == filepath.Dir(s.Dir)) {
			_ = os.RemoveAll(n.Path)
		}
	}
	for _, path := range host.TorchSegments(pids) {
		if ownInode(path) != 0 && isBlank(path) {
			_ = os.Remove(path)
		}
	}
}

// isBlank tells a segment that PyTorch was still creating from one in use, which
// may belong to a process of the same id in another container.
func isBlank(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start := make([]byte, 64)
	_, _ = file.Read(start) // an empty file is blank
	return bytes.Count(start, []byte{0}) == len(start)
}

func (s *Scratch) write(name string, notes ...note) {
	var lines bytes.Buffer
	for _, n := range notes {
		_ = json.NewEncoder(&lines).Encode(n)
	}
	if file, err := os.OpenFile(filepath.Join(s.Dir, name), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err == nil {
		_, _ = file.Write(lines.Bytes()) // on a full disk the answer matters more
		_ = file.Close()
	}
}

func (s *Scratch) takeNotes(name string) []note {
	var notes []note
	text, _ := os.ReadFile(filepath.Join(s.Dir, name))
	for line := range bytes.Lines(text) {
		var n note
		if json.Unmarshal(line, &n) == nil {
			notes = append(notes, n)
		}
	}
	_ = os.Remove(filepath.Join(s.Dir, name))
	return notes
}
