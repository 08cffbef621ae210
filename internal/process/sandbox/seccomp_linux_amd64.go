package sandbox

import "golang.org/x/sys/unix"

// olderCalls are those without a folder's descriptor, which ARM64 lacks.
var olderCalls = []call{
	{number: unix.SYS_OPEN, places: first, follows: true, flags: 1},
	{number: unix.SYS_CREAT, places: first, follows: true},
	{number: unix.SYS_UNLINK, places: first},
	{number: unix.SYS_RMDIR, places: first},
	{number: unix.SYS_MKDIR, places: first, isMkdir: true},
	{number: unix.SYS_MKNOD, places: first},
	{number: unix.SYS_SYMLINK, places: []place{{-1, 1}}},
	{number: unix.SYS_RENAME, places: []place{{-1, 0}, {-1, 1}}},
	{number: unix.SYS_LINK, places: []place{{-1, 0}, {-1, 1}}},
	{number: unix.SYS_CHMOD, places: first, follows: true, isMetadata: true},
	{number: unix.SYS_CHOWN, places: first, follows: true, isMetadata: true},
	{number: unix.SYS_LCHOWN, places: first, isMetadata: true},
	{number: unix.SYS_UTIME, places: first, follows: true, isMetadata: true},
	{number: unix.SYS_UTIMES, places: first, follows: true, isMetadata: true},
}
