package storage

import (
	"slices"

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
