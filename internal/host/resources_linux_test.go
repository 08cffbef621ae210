package host

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"testing"
)

func TestSpareMemoryAndThreadsFollowTheTightestCgroup(t *testing.T) {
	machine := map[string]string{
		"proc/meminfo": "MemTotal: 1000 kB\nMemAvailable: 900 kB\n", "proc/loadavg": "0.1 0.1 0.1 2/300 77\n",
		"proc/sys/kernel/threads-max": "5000\n", "proc/sys/kernel/pid_max": "32768\n",
	}
	for name, c := range map[string]struct {
		files                 map[string]string
		spare, total, threads int64
	}{
		"none": {map[string]string{}, 900 << 10, 1000 << 10, 4700},
		"v2": {map[string]string{
			"proc/self/cgroup": "0::/pod/a\n", "proc/self/mountinfo": "30 23 0:26 / /cg rw - cgroup2 cgroup2 rw\n",
			"cg/pod/a/memory.max": "max\n", "cg/pod/memory.max": "5000\n", "cg/pod/memory.current": "4900\n",
			"cg/pod/memory.stat": "anon 3000\ninactive_file 1000\nactive_file 500\n", "cg/pod/a/pids.max": "64\n",
			"cg/pod/a/pids.current": "14\n",
		}, 1600, 5000, 50},
		"v1": {map[string]string{
			"proc/self/cgroup": "2:memory:/\n", "proc/self/mountinfo": "2 0 0:2 / /cg ro - cgroup cgroup rw,memory\n",
			"cg/memory.limit_in_bytes": "5000\n", "cg/memory.usage_in_bytes": "4900\n",
			"cg/memory.stat": "inactive_file 1\ntotal_inactive_file 700\n",
		}, 800, 5000, 4700},
	} {
		maps.Copy(c.files, machine)
		capacity := newCapacity(tree(c.files))
		if spare, total := capacity.memory(); spare != c.spare || total != c.total || capacity.threads() != c.threads {
			t.Errorf("%s: %d of %d bytes, %d threads", name, spare, total, capacity.threads())
		}
	}
}

// A script stands in for nvidia-smi, and a plain file for the driver's.
func TestGPUMemoryIsWhatOurProcessesHold(t *testing.T) {
	dir := t.TempDir()
	script := fmt.Sprintf(`#!/bin/sh
case $1 in
--query-gpu*) printf '0, GPU-a, 100, 99, Busy\n1, GPU-b, 100, 90, Shared\n';;
*) printf '1, GPU-a, 99\n1, GPU-b, 50\n%d, GPU-b, 40\n';;
esac`, os.Getpid())
	if err := os.WriteFile(filepath.Join(dir, "nvidia-smi"), []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir)
	t.Setenv("CUDA_VISIBLE_DEVICES", "0,1")
	if use := ReadResources(t.Context(), os.Getpid(), true).GPUMemory; use != (Use{}) {
		t.Errorf("without CUDA: %+v", use)
	}
	driver, err := os.Create(filepath.Join(dir, "nvidiactl"))
	if err != nil {
		t.Fatal(err)
	}
	defer driver.Close()
	if use := ReadResources(t.Context(), os.Getpid(), true).GPUMemory; use != (Use{40 << 20, 100 << 20}) {
		t.Errorf("with CUDA: %+v", use)
	}
}

func FuzzWhatTheSystemSays(f *testing.F) {
	f.Add("0::/a\n", "30 23 0:26 / /cg rw - cgroup2 cgroup2 rw\n", "24(x2),8")
	f.Fuzz(func(t *testing.T, groups, mounts, other string) {
		root := tree(map[string]string{
			"proc/self/cgroup": groups, "proc/self/mountinfo": mounts, "cg/cpu.max": other, "cg/memory.max": other,
		})
		info := bigMachine()
		info.applyCgroups(root)
		info.applySlurm(func(string) string { return other })
		visibleDevices(groups, other, true)
		if spare, _ := newCapacity(root).memory(); !(info.Cores > 0) || info.MemoryBytes <= 0 || spare < 0 {
			t.Errorf("%+v, %d spare", info, spare)
		}
	})
}
