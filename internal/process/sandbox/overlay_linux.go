package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// untouched holds devices and the kernel's own files. Shared memory has a layer of its own.
var untouched = []string{"/dev", "/proc", "/sys"}

// overlayEverything makes every mount read-only, and then lays a writable
// overlay over each folder that can take one. So a folder that is missed refuses
// writes, and never passes them on.
func overlayEverything(o policy) error {
	err := inOwnMounts(o, unix.MS_PRIVATE, func() error { return coverFolders(o) })
	if err != nil {
		return err
	}
	// Only those who share these mounts see this file, which tells the agent that it is protected.
	inside := filepath.Join(o.Scratch, "inside")
	return errors.Join(os.MkdirAll(inside, 0o700), unix.Mount("tmpfs", inside, "tmpfs", 0, ""),
		os.WriteFile(filepath.Join(inside, "yes"), nil, 0o600))
}

// inOwnMounts covers shared memory and whatever cover does, and leaves the allowed folders as they are.
func inOwnMounts(o policy, propagation uintptr, cover func() error) error {
	here, err := unix.Getwd()
	if err != nil {
		return err
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|propagation, ""); err != nil {
		return fmt.Errorf("cannot mount in a user namespace: %w", err)
	}
	// The copies stay writable, since they are taken first.
	copies := make([]int, len(o.Allowed))
	for i, dir := range o.Allowed {
		if copies[i], err = unix.OpenTree(unix.AT_FDCWD, dir,
			unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE); err != nil {
			return fmt.Errorf("%s: %w", dir, err)
		}
	}
	if err := cover(); err != nil {
		return err
	}
	if err := coverSharedMemory(o); err != nil {
		return err
	}
	for i, dir := range o.Allowed {
		if err := unix.MoveMount(copies[i], "", unix.AT_FDCWD, dir, unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
			return fmt.Errorf("%s: %w", dir, err)
		}
	}
	// The old working folder lies under the overlay.
	return errors.Join(unix.Chdir(here), unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0))
}

func coverFolders(o policy) error {
	here, err := unix.Getwd()
	if err != nil {
		return err
	}
	mounts, err := mountPoints()
	if err != nil {
		return err
	}
	foreign := surveyed(o)
	layers, err := openLayers(o.Scratch)
	if err != nil {
		return err
	}
	for _, mount := range mounts {
		// A mount that we cannot reach, the program cannot reach either.
		err := unix.MountSetattr(unix.AT_FDCWD, mount, unix.AT_NO_AUTOMOUNT,
			&unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
		if _, unreachable := os.Stat(mount); err != nil && unreachable == nil && !errors.Is(err, unix.EINVAL) {
			return fmt.Errorf("cannot make %s read-only: %w", mount, err)
		}
	}
	return overlayFolders(foldersToCover(mounts, here), layers, foreign)
}

func surveyed(o policy) []string {
	text, _ := os.ReadFile(filepath.Join(o.Dir, foreignFile)) // a mere check has no survey
	return strings.Split(string(text), "\x00")
}

func coverSharedMemory(o policy) error {
	if o.SharedMemory == "" {
		return nil
	}
	dir, err := os.MkdirTemp(o.SharedMemory, "")
	if err != nil {
		return err
	}
	layers, err := handle(dir)
	if err != nil {
		return err
	}
	if o.TaskMemory != "" {
		return shareWithTasks(o, layers)
	}
	// A whiteout hides the layer's own folder, which a listing could not enter.
	own := filepath.Dir(o.SharedMemory)
	if upper := layers + "/u0"; os.Mkdir(upper, 0o700) == nil {
		_ = unix.Mknod(filepath.Join(upper, filepath.Base(own)), unix.S_IFCHR, 0)
	}
	return overlayFolders([]string{filepath.Dir(own)}, layers, surveyed(o))
}

func mountPoints() ([]string, error) {
	mounts, err := procfs.GetMounts()
	var points []string
	for _, mount := range mounts {
		// Spaces are in octal.
		point, unquoteErr := strconv.Unquote(`"` + strings.ReplaceAll(mount.MountPoint, `"`, `\"`) + `"`)
		if err = errors.Join(err, unquoteErr); !isUntouched(point) {
			points = append(points, point)
		}
	}
	return points, err
}

func isUntouched(path string) bool {
	return slices.ContainsFunc(untouched, func(dir string) bool { return within(path, dir) })
}

// openLayers returns a folder for the overlays' upper layers, on a mount that stays writable.
func openLayers(scratch string) (string, error) {
	var system unix.Statfs_t
	if err := unix.Statfs(scratch, &system); err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp(scratch, "layers")
	if err == nil && slices.Contains([]uint32{unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC},
		uint32(system.Type)) {
		err = unix.Mount(dir, dir, "", unix.MS_BIND, "")
	} else if err == nil { // a container's overlay, or a network file system, cannot hold an upper layer
		err = unix.Mount("tmpfs", dir, "tmpfs", 0, "")
	}
	if err != nil {
		return "", err
	}
	return handle(dir)
}

// handle returns a path that keeps naming dir after something is mounted over it.
// It also holds no comma or colon, which a mount's options could not carry.
func handle(dir string) (string, error) {
	fd, err := unix.Open(dir, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	return fmt.Sprintf("/proc/self/fd/%d", fd), err
}

// foldersToCover returns the largest folders with no mount inside, since no
// others can take an overlay, outermost first.
func foldersToCover(mounts []string, here string) []string {
	var folders []string
	var visit func(dir string)
	visit = func(dir string) {
		if !slices.ContainsFunc(mounts, func(mount string) bool { return mount != dir && within(mount, dir) }) &&
			dir != "/" {
			folders = append(folders, dir)
			return
		}
		entries, _ := os.ReadDir(dir) // what cannot be listed stays read-only
		for _, entry := range entries {
			// Sockets, which /run holds, cannot be reached through an overlay.
			if path := filepath.Join(dir, entry.Name()); entry.IsDir() && !isUntouched(path) && path != "/run" {
				visit(path)
			}
		}
	}
	visit("/")
	// An overlay cannot copy another user's folder up, so it starts again below such a folder.
	home, _ := resolve(os.Getenv("HOME"))
	temporary, _ := resolve(os.TempDir())
	for _, start := range []string{here, home, temporary} {
		for dir := start; len(dir) > 1 && !isUntouched(dir); dir = filepath.Dir(dir) {
			var parent unix.Stat_t
			foreign := unix.Stat(filepath.Dir(dir), &parent) != nil || int(parent.Uid) != os.Geteuid() ||
				int(parent.Gid) != os.Getegid()
			if foreign && os.Geteuid() != 0 || filepath.Dir(dir) == "/run" {
				visit(dir)
				break
			}
		}
	}
	slices.Sort(folders)
	return slices.Compact(folders)
}

func overlayFolders(folders []string, layers string, foreign []string) error {
	lowers := make([]string, len(folders))
	for i, folder := range folders {
		lowers[i], _ = handle(folder) // its mount fails below
	}
	covered := 0
	var lastErr error
	for i, folder := range folders {
		upper, work := fmt.Sprintf("%s/u%d", layers, i), fmt.Sprintf("%s/w%d", layers, i)
		options := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s,userxattr", lowers[i], upper, work)
		err := errors.Join(os.MkdirAll(upper, 0o700), os.Mkdir(work, 0o700))
		adoptForeign(foreign, folder, lowers[i], upper)
		if err := errors.Join(err, unix.Mount("overlay", folder, "overlay", 0, options)); err != nil {
			lastErr = fmt.Errorf("cannot lay an overlay over %s: %w", folder, err)
		} else {
			covered++
		}
	}
	if covered == 0 {
		return lastErr
	}
	return nil
}
