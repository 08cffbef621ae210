package host

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"testing/fstest"
)

func tree(files map[string]string) fstest.MapFS {
	root := fstest.MapFS{}
	for name, text := range files {
		root[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return root
}

func bigMachine() Info {
	return Info{Cores: 192, CoresLimit: "machine", MemoryBytes: 1 << 40, MemoryLimit: "machine"}
}

func TestCgroupLimits(t *testing.T) {
	const v2 = "30 23 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n"
	for name, c := range map[string]struct {
		files  map[string]string
		cores  float64
		memory int64
		source string
	}{
		"v2, the limit on an ancestor": {map[string]string{
			"proc/self/cgroup": "0::/pods/a\n", "proc/self/mountinfo": v2,
			"sys/fs/cgroup/pods/a/cpu.max": "max 100000\n", "sys/fs/cgroup/pods/cpu.max": "250000 100000\n",
			"sys/fs/cgroup/pods/a/memory.max": "4294967296\n", "sys/fs/cgroup/pods/memory.max": "max\n",
		}, 2.5, 4 << 30, "cgroup v2"},
		"v2 in a namespace, memory.high": {map[string]string{
			"proc/self/cgroup": "0::/\n", "proc/self/mountinfo": v2,
			"sys/fs/cgroup/cpu.max": "400000 100000\n", "sys/fs/cgroup/memory.high": "1073741824\n",
		}, 4, 1 << 30, "cgroup v2"},
		"v1 in a container": {map[string]string{
			"proc/self/cgroup": "5:memory:/docker/abc\n4:cpuset:/docker/abc\n3:cpu,cpuacct:/docker/abc\n",
			"proc/self/mountinfo": "1 0 0:1 /docker/abc /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset\n" +
				"2 0 0:2 /docker/abc /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n" +
				"3 0 0:3 /docker/abc /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n",
			"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us":  "50000\n",
			"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000\n",
			"sys/fs/cgroup/memory/memory.limit_in_bytes":  "2147483648\n",
		}, 0.5, 2 << 30, "cgroup v1"},
		"v1 without limits": {map[string]string{
			"proc/self/cgroup":                   "2:cpu,memory:/\n",
			"proc/self/mountinfo":                "2 0 0:2 / /sys/fs/cgroup/all ro - cgroup cgroup rw,cpu,memory\n",
			"sys/fs/cgroup/all/cpu.cfs_quota_us": "-1\n", "sys/fs/cgroup/all/cpu.cfs_period_us": "100000\n",
			"sys/fs/cgroup/all/memory.limit_in_bytes": "9223372036854771712\n",
		}, 192, 1 << 40, "machine"},
		"no cgroups": {nil, 192, 1 << 40, "machine"},
	} {
		info := bigMachine()
		info.applyCgroups(tree(c.files))
		if info.Cores != c.cores || info.MemoryBytes != c.memory || info.CoresLimit != c.source ||
			info.MemoryLimit != c.source {
			t.Errorf("%s: got %+v", name, info)
		}
	}
}

func TestSlurmLimits(t *testing.T) {
	for _, c := range []struct {
		env    map[string]string
		cores  float64
		memory int64
	}{
		{map[string]string{
			"SLURM_STEP_ID": "0", "SLURM_CPUS_PER_TASK": "4", "SLURM_CPUS_ON_NODE": "16", "SLURM_MEM_PER_CPU": "1024",
		}, 4, 4 << 30},
		{map[string]string{
			"SLURM_CPUS_PER_TASK": "4", "SLURM_CPUS_ON_NODE": "16", "SLURM_MEM_PER_CPU": "1024",
		}, 16, 16 << 30},
		{map[string]string{
			"SLURM_STEP_ID": "4294967290", "SLURM_CPUS_PER_TASK": "4", "SLURM_CPUS_ON_NODE": "16",
		}, 16, 1 << 40},
		{map[string]string{"SLURM_JOB_CPUS_PER_NODE": "24(x2)", "SLURM_MEM_PER_NODE": "2048"}, 24, 2 << 30},
		{map[string]string{
			"SLURM_JOB_CPUS_PER_NODE": "24(x2),8", "SLURM_NODEID": "2", "SLURM_MEM_PER_NODE": "0",
		}, 8, 1 << 40},
		{map[string]string{"SLURM_CPUS_ON_NODE": "junk"}, 192, 1 << 40},
	} {
		info := bigMachine()
		info.applySlurm(func(name string) string { return c.env[name] })
		if info.Cores != c.cores || info.MemoryBytes != c.memory {
			t.Errorf("%v: got %+v", c.env, info)
		}
	}
}

func TestVisibleGPUs(t *testing.T) {
	const table = "0, GPU-aaa1, 81559, 0, NVIDIA H100 80GB HBM3\n1, GPU-bbb2, 24564, 7, NVIDIA RTX 4090\n"
	visibleGPUs := func(table, visible string, restricted bool) (gpus []GPU) {
		for _, d := range visibleDevices(table, visible, restricted) {
			gpus = append(gpus, d.GPU)
		}
		return gpus
	}
	h100, rtx := GPU{"NVIDIA H100 80GB HBM3", 81559 << 20}, GPU{"NVIDIA RTX 4090", 24564 << 20}
	if got := visibleGPUs(table, "", false); !slices.Equal(got, []GPU{h100, rtx}) {
		t.Errorf("unrestricted: %v", got)
	}
	for visible, want := range map[string][]GPU{"": {}, "1,0": {rtx, h100}, "GPU-bbb": {rtx}, "0,-1,1": {h100}} {
		if got := visibleGPUs(table, visible, true); !slices.Equal(got, want) {
			t.Errorf("CUDA_VISIBLE_DEVICES=%s: %v", visible, got)
		}
	}
}

func TestOtherJobsTakeOnlyWhatIdleCoresCannotGive(t *testing.T) {
	if taken := (Usage{OtherCores: 100, AllowedCores: 192}).Taken(4); taken != 0 {
		t.Errorf("with 92 idle cores, %v were taken", taken)
	}
	if taken := (Usage{OtherCores: 3, AllowedCores: 8}).Taken(8); taken != 3 {
		t.Errorf("%v were taken, want 3", taken)
	}
}

func TestBothWaysFindAChild(t *testing.T) {
	child := exec.CommandContext(t.Context(), "sleep", "60")
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = child.Process.Kill(), child.Wait() }()
	pid := child.Process.Pid
	if !slices.Contains(Descendants(os.Getpid()), pid) || !slices.Contains(scannedChildren()(os.Getpid()), pid) {
		t.Errorf("%d is not among %v", pid, Descendants(os.Getpid()))
	}
}

func TestEvictionReportsItsProgressAndCanBeStopped(t *testing.T) {
	dir, seen := t.TempDir(), 0
	for i := range 500 {
		_ = os.WriteFile(filepath.Join(dir, strconv.Itoa(i)), nil, 0o600)
	}
	if err := EvictContext(t.Context(), func(files int) { seen = files }, dir); err != nil || seen != 500 {
		t.Errorf("%v after %d files", err, seen)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if err := EvictContext(ctx, func(files int) { seen = files; cancel() }, dir); !errors.Is(err, context.Canceled) ||
		seen > 100 {
		t.Errorf("%v after %d files", err, seen)
	}
}

func TestEvictNamesAMissingPath(t *testing.T) {
	if err := Evict(t.TempDir(), filepath.Join(t.TempDir(), "gone")); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}
