package host

import (
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
)

// applyCgroups lowers the limits to those of this process's cgroups and their
// ancestors. root is the file system's root.
func (i *Info) applyCgroups(root fs.FS) {
	number := func(dir, file string, field int) float64 {
		fields := strings.Fields(readText(root, path.Join(dir, file)))
		if field >= len(fields) {
			return 0
		}
		n, _ := strconv.ParseFloat(fields[field], 64) // "max" is no limit, and so is 0
		return n
	}
	quota := func(time, period float64, source string) {
		if period > 0 {
			i.limitCores(time/period, source)
		}
	}
	memory := func(bytes float64, source string) {
		if bytes < 1<<60 { // v1 writes "no limit" as a huge number
			i.limitMemory(int64(bytes), source)
		}
	}
	for _, dir := range cgroupDirs(root, "") {
		quota(number(dir, "cpu.max", 0), number(dir, "cpu.max", 1), "cgroup v2")
		memory(number(dir, "memory.max", 0), "cgroup v2")
		memory(number(dir, "memory.high", 0), "cgroup v2")
	}
	for _, dir := range cgroupDirs(root, "cpu") {
		quota(number(dir, "cpu.cfs_quota_us", 0), number(dir, "cpu.cfs_period_us", 0), "cgroup v1")
	}
	for _, dir := range cgroupDirs(root, "memory") {
		memory(number(dir, "memory.limit_in_bytes", 0), "cgroup v1")
	}
}

// cgroupDirs returns the folders of this process's cgroup and of its visible
// ancestors, for a v1 controller, or for v2 if controller is empty.
func cgroupDirs(root fs.FS, controller string) []string {
	group, found := "", false
	for line := range strings.Lines(readText(root, "proc/self/cgroup")) {
		parts := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(parts) == 3 && slices.Contains(strings.Split(parts[1], ","), controller) {
			group, found = parts[2], true
		}
	}
	mountRoot, mountPoint := cgroupMount(root, controller)
	if !found || mountPoint == "" {
		return nil
	}
	// A container mounts its own cgroup as the top, while /proc still gives the whole path.
	inside, visible := strings.CutPrefix(group, mountRoot)
	if !visible {
		inside = ""
	}
	var dirs []string
	for dir := path.Join("/", inside); ; dir = path.Dir(dir) {
		dirs = append(dirs, path.Join(mountPoint, dir)[1:])
		if dir == "/" {
			return dirs
		}
	}
}

func cgroupMount(root fs.FS, controller string) (mountRoot, mountPoint string) {
	for line := range strings.Lines(readText(root, "proc/self/mountinfo")) {
		before, after, _ := strings.Cut(line, " - ")
		mount, system := strings.Fields(before), strings.Fields(after)
		if len(mount) < 5 || len(system) < 3 {
			continue
		}
		v2 := controller == "" && system[0] == "cgroup2"
		v1 := system[0] == "cgroup" && slices.Contains(strings.Split(system[2], ","), controller)
		if v1 || v2 {
			return mount[3], mount[4]
		}
	}
	return "", ""
}

func readText(root fs.FS, name string) string {
	data, _ := fs.ReadFile(root, name) // a file that is absent sets no limit
	return string(data)
}
