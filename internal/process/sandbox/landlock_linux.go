package sandbox

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

const writeAccess = unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE |
	unix.LANDLOCK_ACCESS_FS_REFER |
	unix.LANDLOCK_ACCESS_FS_REMOVE_DIR | unix.LANDLOCK_ACCESS_FS_REMOVE_FILE |
	unix.LANDLOCK_ACCESS_FS_MAKE_DIR | unix.LANDLOCK_ACCESS_FS_MAKE_REG | unix.LANDLOCK_ACCESS_FS_MAKE_SYM |
	unix.LANDLOCK_ACCESS_FS_MAKE_FIFO | unix.LANDLOCK_ACCESS_FS_MAKE_CHAR | unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK

// refuseWrites needs Linux 6.2: before it, Landlock lets a program truncate any file.
func refuseWrites(o policy) error {
	// Landlock cannot allow new shared memory and refuse the files beside it.
	if o.SharedMemory != "" {
		// Mounts that arrive later are no danger here, and an automounter needs them to.
		if err := inOwnMounts(o, unix.MS_SLAVE, func() error { return nil }); err != nil {
			return err
		}
	}
	ruleset, err := writeRules(o)
	if err != nil {
		return err
	}
	defer ruleset.Close()
	err = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset.Fd(), 0, 0); errno != 0 {
		err = errors.Join(err, errno)
	}
	return err
}

// writeRules returns a Landlock ruleset that allows writes only where the policy does.
func writeRules(o policy) (*os.File, error) {
	handled := uint64(writeAccess) // the first field of landlock_ruleset_attr, which is all that is needed
	fd, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET,
		uintptr(unsafe.Pointer(&handled)), unsafe.Sizeof(handled), 0)
	if errno != 0 {
		return nil, fmt.Errorf("the kernel has no Landlock of version 3: %w", errno)
	}
	ruleset := os.NewFile(fd, "Landlock's rules")
	for _, dir := range append(o.Allowed, "/dev", "/proc") {
		if err := allowWrites(ruleset, dir); err != nil {
			return nil, errors.Join(fmt.Errorf("%s: %w", dir, err), ruleset.Close())
		}
	}
	return ruleset, nil
}

func allowWrites(ruleset *os.File, dir string) error {
	fd, err := unix.Open(dir, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	rule := unix.LandlockPathBeneathAttr{Allowed_access: writeAccess, Parent_fd: int32(fd)}
	_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, ruleset.Fd(), unix.LANDLOCK_RULE_PATH_BENEATH,
		uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
	if err := unix.Close(fd); errno == 0 {
		return err
	}
	return errno
}
