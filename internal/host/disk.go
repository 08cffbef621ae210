package host

import (
	"fmt"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"
)

// CheckRoom returns an error unless the disk of dir can take that many bytes, and a tenth more.
func CheckRoom(dir string, bytes int64) error {
	var disk unix.Statfs_t
	if err := unix.Statfs(dir, &disk); err != nil {
		return fmt.Errorf("%s: %w", dir, err)
	}
	if free, needed := disk.Bavail*uint64(disk.Bsize), uint64(bytes+bytes/10); free < needed {
		return fmt.Errorf("%s has %s free, and %s are needed", dir, humanize.IBytes(free), humanize.IBytes(needed))
	}
	return nil
}
