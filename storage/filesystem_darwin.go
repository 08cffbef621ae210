package storage

import "golang.org/x/sys/unix"

var onNetwork = func(dir string) bool {
	var system unix.Statfs_t
	return unix.Statfs(dir, &system) != nil || system.Flags&unix.MNT_LOCAL == 0
}

var hasLocalLocks = func(string) bool { return false }
