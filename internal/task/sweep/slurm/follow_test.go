package slurm

import (
	"os"
	"testing"
)

func TestAJobThatSlurmHasForgottenIsJudgedByItsFiles(t *testing.T) {
	for want, files := range map[string]map[string]string{
		Completed: {".log": "", ".done": ""},
		TimedOut: {
			".log": "slurmstepd: error: *** JOB 1 ON n1 CANCELLED AT 2026-01-01T00:00:00 DUE TO TIME LIMIT ***",
		},
		Preempted: {
			".log": "slurmstepd: error: *** JOB 1 ON n1 CANCELLED AT 2026-01-01T00:00:00 DUE TO PREEMPTION ***",
		},
		Failed:    {".log": "feedtune: no cell has an answer"},
		Cancelled: nil,
	} {
		batch, job := Batch{dir: t.TempDir()}, &Job{Node: "n1", State: Running}
		for extension, text := range files {
			_ = os.WriteFile(batch.file(job, extension), []byte(text), 0o600)
		}
		if batch.update(job, nil); job.State != want {
			t.Errorf("%s, and not %s", job, want)
		}
	}
}
