package sandbox

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// shareWithTasks puts the tasks' folder in the place of /dev/shm. What was there stays in sight: each folder under
// an overlay of this task's own, and each file for reading.
func shareWithTasks(o policy, layers string) error {
	original, err1 := handle(sharedMemoryDir)
	shared, err2 := handle(o.TaskMemory)
	entries, err3 := os.ReadDir(sharedMemoryDir)
	if err := errors.Join(err1, err2, err3, unix.Mount(shared, sharedMemoryDir, "", unix.MS_BIND, "")); err != nil {
		return err
	}
	var folders []string
	for _, entry := range entries {
		name := entry.Name()
		from, to := original+"/"+name, filepath.Join(sharedMemoryDir, name)
		if strings.HasPrefix(name, "feedtune") || strings.HasPrefix(name, "__KMP_") {
			continue
		}
		if entry.IsDir() {
			_, folders = os.Mkdir(to, 0o700), append(folders, to) // another task may have made it
		} else {
			_ = unix.Mknod(to, unix.S_IFREG|0o600, 0)
		}
		if unix.Mount(from, to, "", unix.MS_BIND|unix.MS_REC, "") != nil { // its owner has removed it meanwhile
			continue
		}
		readOnly := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}
		if err := unix.MountSetattr(unix.AT_FDCWD, to, unix.AT_RECURSIVE, &readOnly); err != nil {
			return err
		}
	}
	_ = overlayFolders(folders, layers, surveyed(o)) // a folder that takes none stays read-only
	return nil
}

// needsLockedMemory reports whether RDMA here rests on CAP_IPC_LOCK, which a user namespace voids.
var needsLockedMemory = func() bool {
	var sets [2]unix.CapUserData
	var limit unix.Rlimit
	_, noDevice := os.Stat("/dev/infiniband")
	err := errors.Join(noDevice, unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit),
		unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]))
	return err == nil && limit.Cur != unix.RLIM_INFINITY && sets[0].Effective&(1<<unix.CAP_IPC_LOCK) != 0
}
