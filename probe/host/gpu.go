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

func detectGPUs(ctx context.Context) ([]GPU, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	query := exec.CommandContext(ctx, "nvidia-smi", "--query-gpu=index,uuid,memory.total,name", "--format=csv,noheader,nounits")
	query.WaitDelay = time.Second
	table, err := query.Output()
	if errors.Is(err, exec.ErrNotFound) {
		return []GPU{}, nil
	}
	if err != nil {
		return []GPU{}, fmt.Errorf("nvidia-smi failed: %w", err)
	}
	visible, restricted := os.LookupEnv("CUDA_VISIBLE_DEVICES")
	return visibleGPUs(string(table), visible, restricted), nil
}

// visibleGPUs applies CUDA_VISIBLE_DEVICES, which nvidia-smi ignores.
func visibleGPUs(table, visible string, restricted bool) []GPU {
	all := []GPU{}
	var ids [][]string
	for line := range strings.Lines(table) {
		if fields := strings.SplitN(strings.TrimSpace(line), ", ", 4); len(fields) == 4 {
			mebibytes, _ := strconv.ParseInt(fields[2], 10, 64)
			all = append(all, GPU{Name: fields[3], MemoryBytes: mebibytes << 20})
			ids = append(ids, fields[:2])
		}
	}
	if !restricted {
		return all
	}
	chosen := []GPU{}
	for entry := range strings.SplitSeq(visible, ",") {
		entry = strings.TrimSpace(entry)
		if strings.HasPrefix(entry, "MIG-") {
			chosen = append(chosen, GPU{Name: "MIG instance"})
			continue
		}
		index := slices.IndexFunc(ids, func(id []string) bool {
			return entry == id[0] || strings.HasPrefix(entry, "GPU-") && strings.HasPrefix(id[1], entry)
		})
		if index < 0 {
			break // CUDA stops at the first entry that it does not know
		}
		chosen = append(chosen, all[index])
	}
	return chosen
}
