package storage

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

const lustreMagic, gpfsMagic, beegfsMagic, wekaMagic = 0x0bd00bd0, 0x47504653, 0x19830326, 0x18031977

var networkFileSystems = []uint32{
	unix.NFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.CEPH_SUPER_MAGIC, unix.AFS_SUPER_MAGIC,
	unix.FUSE_SUPER_MAGIC, unix.V9FS_MAGIC, lustreMagic, gpfsMagic, beegfsMagic, wekaMagic,
}

var onNetwork = func(dir string) bool {
	var system unix.Statfs_t
	return unix.Statfs(dir, &system) != nil || slices.Contains(networkFileSystems, uint32(system.Type))
}

// hasLocalLocks reports whether a folder, which may not exist yet, is shared among nodes that do not see each other's
// locks.
var hasLocalLocks = func(dir string) bool {
	for _, err := os.Stat(dir); err != nil && dir != "/"; _, err = os.Stat(dir) {
		dir = filepath.Dir(dir)
	}
	var status unix.Stat_t
	if unix.Stat(dir, &status) != nil || !onNetwork(dir) {
		return false
	}
	mounts, _ := procfs.GetMounts() // without them the locks are trusted
	device := fmt.Sprintf("%d:%d", unix.Major(status.Dev), unix.Minor(status.Dev))
	return slices.ContainsFunc(mounts, func(m *procfs.MountInfo) bool {
		return m.MajorMinorVer == device && locksLocally(m.SuperOptions)
	})
}

// locksLocally reads the mount options of NFS, Lustre and SMB. SQLite takes POSIX locks.
func locksLocally(options map[string]string) bool {
	for _, name := range strings.Fields("nolock localflock nobrl") {
		if _, has := options[name]; has {
			return true
		}
	}
	return options["local_lock"] == "all" || options["local_lock"] == "posix"
}
