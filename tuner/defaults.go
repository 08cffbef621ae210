package tuner

import (
	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/probe/host"
)

const (
	// workerBytes is about what a Python worker takes once it has imported torch.
	workerBytes = 256 << 20
	// smallSharedMemory is where deep queues start to end in a bus error.
	smallSharedMemory = 1 << 30
)

// DefaultValues returns the values to search for a knob whose present value is
// current, when the user gives none. They always include current.
func DefaultValues(knob string, current any, machine host.Info) probe.Values {
	values := probe.Values{current}
	add := func(numbers ...int) {
		for _, n := range numbers {
			if checkCount(knob, n) == nil {
				values = append(values, n)
			}
		}
	}
	n, _ := current.(int)
	switch knob {
	case probe.Workers:
		// A loader that waits for its storage peaks at many times the cores.
		cores := machine.WholeCores()
		most := min(max(32, 4*cores), max(256, cores))
		if machine.MemoryBytes > 0 {
			most = max(1, min(most, int(machine.MemoryBytes/workerBytes)))
		}
		add(ladder(0, most)...)
		add(min(cores, most))
	case probe.Prefetch:
		add(1, 2)
		if machine.SharedMemoryBytes == 0 || machine.SharedMemoryBytes >= smallSharedMemory {
			add(4, 8)
		}
	case probe.BatchSize:
		add(n/2, 2*n, 4*n, 8*n)
	case probe.BufferSize:
		add(2*n, 4*n, 8*n, 16*n) // never lower: it may be a shuffle buffer
	}
	return tidy(values)
}
