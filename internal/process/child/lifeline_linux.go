package child

import (
	"os"
	"os/exec"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// lifelineDescriptor lies above the numbers that shell scripts redirect.
const lifelineDescriptor = 19

// A lifeline is the reading end of a named pipe that feedtune and its janitor hold open.
// When both have died, the kernel kills the program's whole group. A parent-death signal
// would reach the leader alone, and would leave the janitor no time.
type lifeline struct{ file *os.File }

// attachLifeline may fail without a word, since the janitor is the first line of defence.
func (s *Scratch) attachLifeline(cmd *exec.Cmd) lifeline {
	path := filepath.Join(s.Dir, lifelineFile)
	s.lifelineMade.Do(func() {
		if unix.Mkfifo(path, 0o600) == nil {
			s.lifeline, _ = os.OpenFile(path, os.O_RDWR, 0)
		}
	})
	if s.lifeline == nil {
		return lifeline{}
	}
	descriptor, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return lifeline{}
	}
	file := os.NewFile(uintptr(descriptor), path)
	files := make([]*os.File, max(len(cmd.ExtraFiles), lifelineDescriptor-3))
	copy(files, cmd.ExtraFiles)
	files = append(files, file)
	cmd.ExtraFiles = files
	return lifeline{file}
}

func (l lifeline) arm(leader int) {
	l.set(unix.F_SETOWN, -leader)
	l.set(unix.F_SETSIG, int(unix.SIGKILL))
	l.set(unix.F_SETFL, unix.O_ASYNC)
}

// release spares the helpers that are still removing shared memory.
func (l lifeline) release() {
	l.set(unix.F_SETFL, 0)
	_ = l.file.Close()
}

func (l lifeline) set(command, value int) {
	if l.file != nil {
		_, _ = unix.FcntlInt(l.file.Fd(), command, value)
	}
}
