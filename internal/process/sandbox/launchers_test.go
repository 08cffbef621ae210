package sandbox

import (
	"strings"
	"testing"

	"github.com/feedtune/feedtune/probe"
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

func TestAFolderThatIsNotMountedYetGetsItsRemedy(t *testing.T) {
	s, err := New(None, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	s.Kind = Overlay
	failure := s.Explain(&probe.Failure{Detail: "OSError: [Errno 40] Too many levels of symbolic links: '/net/data'"})
	if !strings.Contains(failure.Remedy, "/net/data") || !strings.Contains(failure.Remedy, "--protection landlock") {
		t.Errorf("the remedy is %q", failure.Remedy)
	}
}
