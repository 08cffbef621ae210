package sandbox

import (
	"strings"
	"testing"

	"github.com/feedtune/feedtune/probe"
)

func TestOnlyLaunchersThatLeaveAreRefused(t *testing.T) {
	for command, refused := range map[string]bool{
		"srun python train.py":                                         true,
		"/usr/bin/sbatch job.sh":                                       true,
		"env A=1 timeout 60 srun -n 2 python train.py":                 true,
		"bash|-lc|cd job && OMP_NUM_THREADS=1 srun python t.py":        true,
		"ssh node python train.py":                                     true,
		"ssh node cat a; python train.py":                              true,
		"docker run --rm image python train.py":                        true,
		"podman compose up":                                            true,
		"kubectl exec pod -- python train.py":                          true,
		"ray job submit -- python train.py":                            true,
		"mpirun --hostfile hosts python train.py":                      true,
		"mpirun -np 2 python train.py":                                 false,
		"python train.py --launcher srun":                              false,
		"env A=1 python train.py --launcher srun":                      false,
		"./loader --from docker run":                                   false,
		"sh|-c|echo 'a; srun b'; docker ps; python train.py":           false,
		"ssh store cat shard.tar":                                      false,
		"aws s3 cp last.pt s3://b/last.pt --quiet":                     true,
		"aws --profile p s3 sync out s3://b/out":                       true,
		"aws s3 rm s3://b/old.pt":                                      true,
		"aws s3 cp --endpoint-url http://h s3://b/shard.tar -":         false,
		"aws s3 sync s3://b/data /scratch --quiet":                     false,
		"gcloud storage cp last.pt gs://b":                             true,
		"gsutil cat gs://b/shard.tar":                                  false,
		"rclone copy out remote:out":                                   true,
		"rclone copy remote:data data":                                 false,
		"curl -sT last.pt http://h/last.pt":                            true,
		"curl -X DELETE http://h/last.pt":                              true,
		"curl --connect-timeout 30 --retry 30 -f -s -L http://h/a.tar": false,
		"curl -d text=done http://h/hook":                              true,
		"curl -d user=me http://h/oauth/token":                         false,
		"scp last.pt me@host:out/":                                     true,
		"scp host:data.tar .":                                          false,
		"srun --version":                                               false,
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
