package pythonhook

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/feedtune/feedtune/internal/testing/testenv"
)

func TestAJobRunsUntilItsLastThreadHasEnded(t *testing.T) {
	job := exec.CommandContext(t.Context(), testenv.Python(t), "-c", `import ctypes, os, threading
threading.Thread(target=lambda: os._exit(len(os.read(0, 1)))).start()
ctypes.CDLL(None).pthread_exit(None)`)
	input, _ := job.StdinPipe()
	if err := job.Start(); err != nil {
		t.Fatal(err)
	}
	await := func(what string, holds func() bool) {
		for began := time.Now(); !holds(); time.Sleep(10 * time.Millisecond) {
			if time.Since(began) > time.Minute {
				t.Fatal(what, "never ended")
			}
		}
	}
	await("the first thread", func() bool {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", job.Process.Pid))
		return strings.Contains(string(status), "(zombie)")
	})
	if !isRunning(job.Process.Pid) {
		t.Error("the job was taken to have ended with its first thread")
	}
	_ = input.Close() // this ends the other thread
	await("the job", func() bool { return !isRunning(job.Process.Pid) })
	if err := job.Wait(); err != nil {
		t.Error(err)
	}
}
