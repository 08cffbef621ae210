package view

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

// Host returns what the process may use, and the default ranges that follow from it.
func Host(info host.Info) string {
	size := func(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
	limited := func(source string) string {
		if source == "machine" {
			return ""
		}
		return ", limited by " + source
	}
	rows := [][]string{
		{"cpu", cmp.Or(info.CPU, "unknown") + " (" + info.OS + ")"},
		{"cores", fmt.Sprintf("%g of %d%s", info.Cores, info.MachineCores, limited(info.CoresLimit))},
		{"memory", size(info.MemoryBytes) + limited(info.MemoryLimit)},
	}
	if !slices.Contains(info.Missing, "/dev/shm") {
		rows = append(rows, []string{"/dev/shm", size(info.SharedMemoryBytes) + " free"})
	}
	for _, gpu := range info.GPUs {
		if gpu.MemoryBytes > 0 {
			gpu.Name += ", " + size(gpu.MemoryBytes)
		}
		rows = append(rows, []string{"gpu", gpu.Name})
	}
	if len(info.GPUs) == 0 {
		rows = append(rows, []string{"gpu", "none"})
	}
	for _, name := range slices.Sorted(maps.Keys(info.Threads)) {
		rows = append(rows, []string{"threads", name + "=" + info.Threads[name]})
	}
	ranges := studies.Space{
		{Name: probe.Workers, Values: studies.DefaultValues(probe.Workers, 0, info)},
		{Name: probe.Prefetch, Values: studies.DefaultValues(probe.Prefetch, 2, info)},
	}
	rows = append(rows, []string{"default ranges", ranges.String()})
	if len(info.Missing) > 0 {
		rows = append(rows, []string{"not measured", strings.Join(info.Missing, "; ")})
	}
	return Table(rows)
}
