package sandbox

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A place gives the arguments that hold a folder's descriptor and a path, or -1 for one that the call lacks.
type place struct{ folder, path int }

// A call is a system call that changes a file.
type call struct {
	number int32
	places []place
	// follows says that it changes what a symbolic link points to.
	follows bool
	// flags is the argument that holds those of an open, or 0.
	flags int
	// isMetadata says that Landlock does not cover it.
	isMetadata, isMkdir bool
}

var (
	first, firstAt, descriptor = []place{{-1, 0}}, []place{{0, 1}}, []place{{0, -1}}
	bothAt                     = []place{{0, 1}, {2, 3}}
)

var calls = append([]call{
	{number: unix.SYS_OPENAT, places: firstAt, follows: true, flags: 2},
	{number: unix.SYS_TRUNCATE, places: first, follows: true},
	{number: unix.SYS_UNLINKAT, places: firstAt},
	{number: unix.SYS_MKDIRAT, places: firstAt, isMkdir: true},
	{number: unix.SYS_MKNODAT, places: firstAt},
	{number: unix.SYS_SYMLINKAT, places: []place{{1, 2}}},
	{number: unix.SYS_RENAMEAT, places: bothAt},
	{number: unix.SYS_RENAMEAT2, places: bothAt},
	{number: unix.SYS_LINKAT, places: bothAt},
	{number: unix.SYS_FCHMODAT, places: firstAt, follows: true, isMetadata: true},
	{number: unix.SYS_FCHMODAT2, places: firstAt, follows: true, isMetadata: true},
	{number: unix.SYS_FCHOWNAT, places: firstAt, follows: true, isMetadata: true},
	{number: unix.SYS_UTIMENSAT, places: firstAt, follows: true, isMetadata: true},
	{number: unix.SYS_SETXATTR, places: first, follows: true, isMetadata: true},
	{number: unix.SYS_REMOVEXATTR, places: first, follows: true, isMetadata: true},
	{number: unix.SYS_FCHMOD, places: descriptor, follows: true, isMetadata: true},
	{number: unix.SYS_FCHOWN, places: descriptor, follows: true, isMetadata: true},
	{number: unix.SYS_FSETXATTR, places: descriptor, follows: true, isMetadata: true},
	{number: unix.SYS_FREMOVEXATTR, places: descriptor, follows: true, isMetadata: true},
}, olderCalls...)

func callOf(number int32) call {
	return calls[slices.IndexFunc(calls, func(c call) bool { return c.number == number })]
}

// filterOf returns the BPF program that hands those calls to the supervisor. Opening a file to read it costs nothing.
func filterOf(o policy) []byte {
	const load, equals, hasBit = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ,
		unix.BPF_JMP | unix.BPF_JSET
	const argumentsAt, writing = 16, unix.O_ACCMODE | unix.O_CREAT | unix.O_TRUNC
	allow := unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW}
	notify := unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_USER_NOTIF}
	program := []unix.SockFilter{
		{Code: load},
		{Code: equals, Jf: 1, K: unix.SYS_OPENAT2}, // a filter cannot read its flags, and callers fall back
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)},
	}
	for _, c := range calls {
		switch {
		case !c.isMetadata && o.Kind == Landlock && o.SharedMemory != "":
		case c.flags > 0:
			program = append(program, unix.SockFilter{Code: equals, Jf: 4, K: uint32(c.number)},
				unix.SockFilter{Code: load, K: uint32(argumentsAt + 8*c.flags)},
				unix.SockFilter{Code: hasBit, Jf: 1, K: writing}, notify, allow)
		default:
			program = append(program, unix.SockFilter{Code: equals, Jf: 1, K: uint32(c.number)}, notify)
		}
	}
	code, _ := binary.Append(nil, binary.NativeEndian, append(program, allow)) // of plain numbers
	return code
}

// submit puts this thread under the supervisor. It needs Linux 5.5, and no other supervisor above it.
func submit(o policy) error {
	path, folder, err := inFolder(o.Dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	connection, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: path})
	if err != nil {
		return err
	}
	defer connection.Close()
	code := filterOf(o)
	program := unix.SockFprog{
		Len: uint16(len(code) / unix.SizeofSockFilter), Filter: (*unix.SockFilter)(unsafe.Pointer(&code[0])),
	}
	err = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP,
		unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return fmt.Errorf("seccomp cannot report to feedtune: %w", errors.Join(err, errno))
	}
	_, _, err = connection.WriteMsgUnix([]byte{0}, unix.UnixRights(int(fd)), nil)
	if err = errors.Join(err, unix.Close(int(fd))); err != nil || o.Program != "" {
		return err
	}
	// An older kernel takes the filter, and then cannot let a call go on.
	return unix.Chmod(o.Scratch, 0o700)
}
