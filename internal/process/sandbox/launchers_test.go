package sandbox

import (
	"strings"
	"testing"
)

func TestOnlyLaunchersThatLeaveAreRefused(t *testing.T) {
	for command, refused := range map[string]bool{
		"srun python train.py":                                  true,
		"/usr/bin/sbatch job.sh":                                true,
		"env A=1 timeout 60 srun -n 2 python train.py":          true,
		"bash|-lc|cd job && OMP_NUM_THREADS=1 srun python t.py": true,
		"ssh node python train.py":                              true,
		"ssh node cat a; python train.py":                       true,
		"docker run --rm image python train.py":                 true,
		"podman compose up":                                     true,
		"kubectl exec pod -- python train.py":                   true,
		"ray job submit -- python train.py":                     true,
		"mpirun --hostfile hosts python train.py":               true,
		"mpirun -np 2 python train.py":                          false,
		"python train.py --launcher srun":                       false,
		"env A=1 python train.py --launcher srun":               false,
		"./loader --from docker run":                            false,
		"sh|-c|echo 'a; srun b'; docker ps; python train.py":    false,
		"ssh store cat shard.tar":                               false,
		"srun --version":                                        false,
	} {
		words := strings.Fields(command)
		if strings.Contains(command, "|") {
			words = strings.Split(command, "|")
		}
		if err := findLauncher(words); (err != nil) != refused {
			t.Errorf("%s gave %v", command, err)
		}
	}
}
