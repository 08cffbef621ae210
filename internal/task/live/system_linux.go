package live

import (
	"golang.org/x/sys/unix"
)

// Available says whether this system has the sockets and the /proc that the tuner needs.
const Available = true

// cpusOf returns those that a process may run on, or none if it has ended.
func cpusOf(pid int) (cpus []int) {
	var set unix.CPUSet
	if unix.SchedGetaffinity(pid, &set) != nil {
		return nil
	}
	for cpu := 0; len(cpus) < set.Count(); cpu++ {
		if set.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus
}
