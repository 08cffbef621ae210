package sandbox

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/feedtune/feedtune/internal/process/child"
	"github.com/feedtune/feedtune/internal/process/pythonhook"
)

// taskLaunchers start one feedtune for each task. Each has a variable that counts the tasks, and some that name the
// launch.
var taskLaunchers = [][]string{
	{"SLURM_STEP_NUM_TASKS", "SLURM_JOB_ID", "SLURM_STEP_ID"},
	{"OMPI_COMM_WORLD_LOCAL_SIZE", "PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"},
	{"LOCAL_WORLD_SIZE", "TORCHELASTIC_RUN_ID", "MASTER_PORT"},
}

// launchName is the same for all tasks of one launch, and "" for a feedtune that is alone.
func launchName() string {
	for _, variables := range taskLaunchers {
		if tasks, _ := strconv.Atoi(os.Getenv(variables[0])); tasks > 1 {
			var values []string
			for _, name := range variables {
				values = append(values, os.Getenv(name))
			}
			return fmt.Sprintf("%.5x", sha256.Sum256([]byte(strings.Join(values, " "))))
		}
	}
	return ""
}

// A taskLayer is the /dev/shm that the tasks on a node share. NCCL takes ranks whose /dev/shm have different device
// numbers for separate containers, and then uses neither NVLink nor shared memory.
type taskLayer struct {
	launch string
	starts int
	// dir is "" until the first start. Each task that uses it holds a shared lock on it.
	dir  string
	held *os.File
}

// renew gives each start a folder of its own, since another task may already have begun the next.
func (l *taskLayer) renew(owner *child.Scratch) error {
	l.release()
	l.starts++
	l.dir = filepath.Join(sharedMemoryDir, fmt.Sprint("feedtune.tasks.", l.launch, ".", l.starts))
	for l.held == nil {
		if err := pythonhook.MakePrivate(l.dir); err != nil {
			return err
		}
		folder, err := os.Open(l.dir)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		_ = syscall.Flock(int(folder.Fd()), syscall.LOCK_SH) // it waits for a task that is removing the folder
		opened, _ := folder.Stat()
		if named, _ := os.Stat(l.dir); os.SameFile(opened, named) {
			l.held = folder
		} else {
			_ = folder.Close()
		}
	}
	owner.AlsoRemove(l.dir)
	return nil
}

// release removes the folder, unless another task still uses it.
func (l *taskLayer) release() {
	if l.held == nil {
		return
	}
	if syscall.Flock(int(l.held.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil {
		_ = child.RemoveAll(l.dir) // the answer matters more than a leftover
	}
	_, l.held = l.held.Close(), nil
}
