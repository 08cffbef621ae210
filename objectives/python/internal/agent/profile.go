package agent

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/feedtune/feedtune/internal/base/redact"
	"github.com/feedtune/feedtune/probe"
)

// costliest is how many of the user's functions are named.
const costliest = 3

// profileFolder returns an empty folder for the samples of the stacks, or "" if there are to be none.
func profileFolder(request probe.Request, scratch string) string {
	folder := filepath.Join(scratch, "profile")
	if !request.Profile || os.RemoveAll(folder) != nil || os.Mkdir(folder, 0o700) != nil {
		return ""
	}
	return folder
}

// readProfile sums the files that profiler.py writes.
func readProfile(folder string) probe.Profile {
	profile, byFunction := probe.Profile{Seconds: map[string]float64{}}, map[string]float64{}
	all, idle := map[bool]float64{}, map[bool]float64{} // by whether it is a worker's
	var cpu, ownCPU float64
	files, _ := os.ReadDir(folder)
	for _, file := range files {
		var process struct {
			Worker bool
			Rows   [][3]any
			CPU    float64
			OwnCPU float64 `json:"own_cpu"`
		}
		if text, _ := os.ReadFile(filepath.Join(folder, file.Name())); filepath.Ext(file.Name()) != ".json" ||
			json.Unmarshal(text, &process) != nil {
			continue
		}
		if process.Worker {
			cpu, ownCPU = cpu+process.CPU, ownCPU+process.OwnCPU
		}
		for _, row := range process.Rows {
			stage, function := fmt.Sprint(row[0]), fmt.Sprint(row[1])
			seconds, _ := row[2].(float64)
			if all[process.Worker] += seconds; stage == "idle" {
				idle[process.Worker] += seconds
				continue
			}
			if stage == "receiving" { // the main process rebuilds the batch
				stage = probe.Collating
			}
			profile.Seconds[stage] += seconds
			byFunction[function] += seconds
		}
	}
	profile.WorkersIdle, profile.PoolShare = idle[true]/max(all[true], 1e-9), max(0, cpu-ownCPU)/max(cpu, 1e-9)
	profile.MainBusy = (all[false] - idle[false]) / max(all[false], 1e-9)
	for name, seconds := range byFunction {
		if share := seconds / profile.Work(); name != "" && share >= 0.05 {
			profile.Functions = append(profile.Functions, probe.Function{Name: redact.Text(name), Share: share})
		}
	}
	slices.SortFunc(profile.Functions, func(a, b probe.Function) int { return cmp.Compare(b.Share, a.Share) })
	profile.Functions = profile.Functions[:min(costliest, len(profile.Functions))]
	return profile
}
