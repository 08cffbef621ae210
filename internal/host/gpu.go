package host

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A GPU is an NVIDIA device that this process may use.
type GPU struct {
	Name        string `json:"name"`
	MemoryBytes int64  `json:"memory_bytes"`
}

// A device is a GPU as nvidia-smi lists it.
type device struct {
	GPU
	index, uuid string
	usedBytes   int64
}

func nvidiaSMI(ctx context.Context, query string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, "nvidia-smi", query, "--format=csv,noheader,nounits")
	cmd.WaitDelay = time.Second
	table, err := cmd.Output()
	return string(table), err
}

func listDevices(ctx context.Context) ([]device, error) {
	table, err := nvidiaSMI(ctx, "--query-gpu=index,uuid,memory.total,memory.used,name")
	if errors.Is(err, exec.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("nvidia-smi failed: %w", err)
	}
	visible, restricted := os.LookupEnv("CUDA_VISIBLE_DEVICES")
	return visibleDevices(table, visible, restricted), nil
}

func detectGPUs(ctx context.Context) ([]GPU, error) {
	devices, err := listDevices(ctx)
	gpus := []GPU{}
	for _, d := range devices {
		gpus = append(gpus, d.GPU)
	}
	return gpus, err
}

// fullestGPU counts what the processes hold on each device. In a container nvidia-smi
// gives the host's process ids, and then all that is used on the visible devices counts.
func fullestGPU(ctx context.Context, pids []int) Use {
	devices, _ := listDevices(ctx) // Detect has reported it
	users, _ := nvidiaSMI(ctx, "--query-compute-apps=pid,gpu_uuid,used_memory")
	held := map[string]int64{}
	for line := range strings.Lines(users) {
		var pid int
		var uuid string
		var mebibytes int64
		if _, err := fmt.Sscan(strings.ReplaceAll(line, ",", ""), &pid, &uuid, &mebibytes); err == nil &&
			slices.Contains(pids, pid) {
			held[uuid] += mebibytes << 20
		}
	}
	var fullest Use
	for _, d := range devices {
		use := Use{d.usedBytes, d.MemoryBytes}
		if len(held) > 0 {
			use.Used = held[d.uuid]
		}
		if use.Share() > fullest.Share() {
			fullest = use
		}
	}
	return fullest
}

// visibleDevices applies CUDA_VISIBLE_DEVICES, which nvidia-smi ignores.
func visibleDevices(table, visible string, restricted bool) []device {
	var all, chosen []device
	for line := range strings.Lines(table) {
		if fields := strings.SplitN(strings.TrimSpace(line), ", ", 5); len(fields) == 5 {
			total, _ := strconv.ParseInt(fields[2], 10, 64)
			used, _ := strconv.ParseInt(fields[3], 10, 64)
			all = append(all, device{GPU{Name: fields[4], MemoryBytes: total << 20}, fields[0], fields[1], used << 20})
		}
	}
	if !restricted {
		return all
	}
	for entry := range strings.SplitSeq(visible, ",") {
		entry = strings.TrimSpace(entry)
		if strings.HasPrefix(entry, "MIG-") {
			chosen = append(chosen, device{GPU: GPU{Name: "MIG instance"}})
			continue
		}
		index := slices.IndexFunc(all, func(d device) bool {
			return entry == d.index || strings.HasPrefix(entry, "GPU-") && strings.HasPrefix(d.uuid, entry)
		})
		if index < 0 {
			break // CUDA stops at the first entry that it does not know
		}
		chosen = append(chosen, all[index])
	}
	return chosen
}
