package probe

import (
	"math"
	"slices"
	"strings"

	"github.com/feedtune/feedtune/internal/host"
)

// The names of the knobs that Go code reads from a Config.
const (
	Workers           = "workers"
	Prefetch          = "prefetch"
	BatchSize         = "batch_size"
	BufferSize        = "buffer_size"
	PersistentWorkers = "persistent_workers"
	PinMemory         = "pin_memory"
	ReadThreads       = "read_threads"
	ReadAhead         = "read_ahead"
)

// knobs declares every knob whose meaning feedtune knows, in display order.
var knobs = append([]Traits{{
	Name: Workers, Role: RoleParallelism, Max: 4096, Around: workerCounts, Searched: Always,
	Cost:     func(n int) float64 { return math.Log1p(float64(n)) }, // each is a process, with its own queue and buffer
	Argument: "num_workers", Default: 0,
}, {
	Name: Prefetch, Role: RoleQueueDepth, Min: 1, Max: 4096, Around: queueDepths, Searched: Always,
	Cost: logCost(0.2), NeedsWorkers: true, Argument: "prefetch_factor", Default: 2,
}, {
	Name: BatchSize, Role: RoleBatch, Min: 1, Max: 1 << 24, Geometric: true,
	Around:  func(n int, _ host.Info) []int { return []int{n / 2, 2 * n, 4 * n, 8 * n} },
	Changes: ChangesBatches, Cost: logCost(0.2), Argument: "batch_size",
}, {
	Name: BufferSize, Role: RoleBuffer, Max: 1 << 32, Geometric: true, Bytes: true,
	// Never lower: it may be a shuffle buffer.
	Around:  func(n int, _ host.Info) []int { return []int{2 * n, 4 * n, 8 * n, 16 * n} },
	Changes: ChangesShuffle, Cost: logCost(0.05),
},
	{
		Name: PersistentWorkers, Switch: true, Searched: WithShortEpochs, NeedsWorkers: true, Unset: false,
		Argument: "persistent_workers",
	},
	{Name: PinMemory, Switch: true, Searched: WithGPU, Argument: "pin_memory"},
	{
		Name: ReadThreads, Max: 4096, Searched: Always, Cost: logCost(0.2),
		Around: func(int, host.Info) []int { return []int{1, 2, 4, 8, 16, 32, 64} },
	},
	{
		Name: ReadAhead, Max: 1 << 20, Geometric: true, Searched: Always, Cost: logCost(0.05),
		Around: func(n int, _ host.Info) []int { return []int{max(n, 64), max(n, 500)} },
	},
	{Name: "multiprocessing_context", NeedsWorkers: true, Argument: "multiprocessing_context"},
	{Name: "timeout", NeedsWorkers: true, Unset: 0, Argument: "timeout", CommonName: true},
	{Name: "drop_last", Switch: true, Changes: ChangesSamples, Argument: "drop_last"},
	{Name: "shuffle", Changes: ChangesShuffle, Argument: "shuffle"},
	cacheKnob, readAheadKnob,
}, extraKnobs...)

// KnownKnobs returns the traits of every declared knob.
func KnownKnobs() []Traits { return slices.Clone(knobs) }

// TraitsOf returns the traits of the knob with that name.
func TraitsOf(name string) Traits {
	for i := range knobs {
		if knobs[i].Name == name {
			return knobs[i]
		}
	}
	if strings.Contains(name, "shuffle") {
		return Traits{Name: name, Changes: ChangesShuffle}
	}
	return Traits{Name: name}
}

// StandardKnobs lists the knobs that have a role, and with it a flag, in display order.
func StandardKnobs() (names []string) {
	for i := range knobs {
		if knobs[i].Role != RoleOpaque {
			names = append(names, knobs[i].Name)
		}
	}
	return names
}

func logCost(weight float64) func(int) float64 {
	return func(n int) float64 { return weight * math.Log(float64(max(1, n))) }
}

// workerCounts goes far past the cores, where a loader that waits for its storage peaks.
func workerCounts(_ int, machine host.Info) []int {
	const workerBytes = 256 << 20 // about what a Python worker takes once it has imported torch
	cores := machine.WholeCores()
	most := min(max(32, 4*cores), max(256, cores))
	if machine.MemoryBytes > 0 {
		most = max(1, min(most, int(machine.MemoryBytes/workerBytes)))
	}
	return append(ladder(0, most), min(cores, most))
}

func queueDepths(_ int, machine host.Info) []int {
	const smallSharedMemory = 1 << 30 // where deep queues start to end in a bus error
	if machine.SharedMemoryBytes > 0 && machine.SharedMemoryBytes < smallSharedMemory {
		return []int{1, 2}
	}
	return []int{1, 2, 4, 8}
}
