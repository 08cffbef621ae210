package host

import (
	"cmp"
	"strconv"
	"strings"
)

// firstSpecialStep is where the numbers begin that Slurm gives to steps which srun did not start.
const firstSpecialStep = 0xfffffff0

// applySlurm lowers the limits to the job's allocation, which Slurm does not
// always enforce through affinity or cgroups.
func (i *Info) applySlurm(getenv func(string) string) {
	number := func(name string) int {
		n, _ := strconv.Atoi(getenv(name))
		return n
	}
	ofTask := number("SLURM_CPUS_PER_TASK")
	cores := cmp.Or(number("SLURM_CPUS_ON_NODE"),
		coresOfNode(getenv("SLURM_JOB_CPUS_PER_NODE"), number("SLURM_NODEID")), ofTask)
	// A batch script or an interactive shell holds the shares of all the node's tasks.
	if getenv("SLURM_STEP_ID") != "" && number("SLURM_STEP_ID") < firstSpecialStep {
		cores = cmp.Or(ofTask, cores)
	}
	i.limitCores(float64(cores), "Slurm")
	i.limitMemory(int64(number("SLURM_MEM_PER_NODE"))<<20, "Slurm")
	ofCores := int64(number("SLURM_MEM_PER_CPU")*cores) << 20
	i.limitMemory(ofCores, "Slurm")
	i.IsMemoryPerTask = i.MemoryBytes == ofCores && cores == ofTask
}

// coresOfNode reads one node's entry from a list such as "24(x2),8".
func coresOfNode(list string, node int) int {
	for entry := range strings.SplitSeq(list, ",") {
		count, times, _ := strings.Cut(strings.TrimSuffix(entry, ")"), "(x")
		repeats, _ := strconv.Atoi(times)
		if node -= max(1, repeats); node < 0 {
			cores, _ := strconv.Atoi(count)
			return cores
		}
	}
	return 0
}
