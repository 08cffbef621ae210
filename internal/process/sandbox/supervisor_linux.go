package sandbox

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// supervisorFile is the socket on which feedtune takes each program's seccomp listener.
const supervisorFile = "supervisor"

// A supervisor decides the system calls that Landlock cannot, or all that change a file where there is no Landlock.
type supervisor struct {
	listener net.Listener
	allowed  []string
	// segments names what other programs had in /dev/shm when the study began, unless an overlay covers that.
	segments []string
}

// These are the kernel's struct seccomp_notif and struct seccomp_notif_resp.
type (
	notification struct {
		id        uint64
		pid, _    uint32
		number    int32
		_         uint32
		_         uint64
		arguments [6]uint64
	}
	response struct {
		id    uint64
		_     int64
		errno int32
		flags uint32
	}
)

// inFolder returns a short path for a socket, however long the folder's is. It lasts until the file is closed.
func inFolder(dir string) (string, *os.File, error) {
	folder, err := os.Open(dir)
	if err != nil {
		return "", nil, err
	}
	return fmt.Sprintf("/proc/self/fd/%d/%s", folder.Fd(), supervisorFile), folder, nil
}

func startSupervisor(o policy) (*supervisor, error) {
	path, folder, err := inFolder(o.Dir)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	s := &supervisor{listener: listener, allowed: o.Allowed}
	entries, _ := os.ReadDir(sharedMemoryDir) // a machine may have none
	for _, entry := range entries {
		// OpenMP takes over the file of a process whose id it now has.
		if o.SharedMemory == "" && !strings.HasPrefix(entry.Name(), "__KMP_") {
			s.segments = append(s.segments, filepath.Join(sharedMemoryDir, entry.Name()))
		}
	}
	go func() {
		for connection, err := listener.AcceptUnix(); err == nil; connection, err = listener.AcceptUnix() {
			go s.serve(connection)
		}
	}()
	return s, nil
}

func (s *supervisor) close() { _ = s.listener.Close() } // nothing is lost with it

// serve returns once the last process under the filter has ended.
func (s *supervisor) serve(connection *net.UnixConn) {
	control := make([]byte, unix.CmsgSpace(4))
	_, length, _, _, err := connection.ReadMsgUnix(make([]byte, 1), control)
	messages, parseErr := unix.ParseSocketControlMessage(control[:length])
	if errors.Join(err, parseErr, connection.Close()) != nil || len(messages) == 0 {
		return
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return
	}
	defer unix.Close(fds[0])
	for {
		events := []unix.PollFd{{Fd: int32(fds[0]), Events: unix.POLLIN}}
		if _, err := unix.Poll(events, -1); err == nil && events[0].Revents&unix.POLLIN == 0 {
			return
		} else if err == nil {
			s.answer(uintptr(fds[0]))
		}
	}
}

func (s *supervisor) answer(fd uintptr) {
	var n notification
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, fd, unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&n)))
	if errno != 0 { // the caller has died meanwhile
		return
	}
	r, c := response{id: n.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}, callOf(n.number)
	if slices.ContainsFunc(c.places, func(p place) bool { return !s.allows(n, c, p) }) {
		r = response{id: n.id, errno: -int32(unix.EACCES)}
	}
	_, _, _ = unix.Syscall(unix.SYS_IOCTL, fd, unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&r)))
}

func (s *supervisor) allows(n notification, c call, p place) bool {
	path, isKnown := pathOf(n, p)
	if !isKnown {
		return false
	}
	dir, name := filepath.Split(strings.TrimRight(path, "/"))
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil { // the call fails by itself, with the error that the program expects
		return true
	}
	path = filepath.Join(dir, name)
	for hops := 0; c.follows && hops < 40; hops++ {
		target, err := os.Readlink(path)
		if err != nil || within(path, "/dev") && !within(path, sharedMemoryDir) {
			break
		}
		if within(path, "/proc") && (!filepath.IsAbs(target) || strings.HasSuffix(target, " (deleted)")) {
			return true // a pipe, a socket, or a file without a name
		}
		if !filepath.IsAbs(target) {
			target = filepath.Dir(path) + "/" + target
		}
		dir, name = filepath.Split(target)
		if dir, err = filepath.EvalSymlinks(dir); err != nil {
			return true
		}
		path = filepath.Join(dir, name)
	}
	isUnder := func(dir string) bool { return within(path, dir) }
	info, err := os.Lstat(path)
	switch {
	case slices.ContainsFunc(s.allowed, isUnder):
		return true
	case slices.ContainsFunc(s.segments, isUnder):
		return false
	case isUnder("/dev") || isUnder("/proc"):
		return true
	case c.isMkdir:
		return err == nil
	}
	return c.flags > 0 && err == nil && !info.Mode().IsRegular() && !info.IsDir()
}

// pathOf returns an absolute path, in which the links are not yet resolved.
func pathOf(n notification, p place) (path string, isKnown bool) {
	process := fmt.Sprint("/proc/", n.pid)
	if p.path >= 0 && n.arguments[p.path] != 0 {
		memory, err := os.Open(process + "/mem")
		if err != nil {
			return "", false
		}
		defer memory.Close()
		text := make([]byte, unix.PathMax)
		count, _ := memory.ReadAt(text, int64(n.arguments[p.path])) // it ends where the mapping does
		name, _, isWhole := bytes.Cut(text[:count], []byte{0})
		if path = string(name); !isWhole {
			return "", false
		}
	}
	if rest, isOwn := strings.CutPrefix(path, "/proc/self/"); isOwn {
		return process + "/" + rest, true
	}
	switch {
	case filepath.IsAbs(path):
		return path, true
	case p.folder < 0 || int32(n.arguments[p.folder]) == unix.AT_FDCWD:
		return process + "/cwd/" + path, true
	}
	return fmt.Sprintf("%s/fd/%d/%s", process, int32(n.arguments[p.folder]), path), true
}
