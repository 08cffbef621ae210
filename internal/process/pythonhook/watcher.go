package pythonhook

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/feedtune/feedtune/internal/host"
)

// Remedy says how a command keeps the hook.
const Remedy = "The hook travels in PYTHONPATH, so add to that variable (PYTHONPATH=$PYTHONPATH:DIR) and do not " +
	"replace or clear it. Leave out Python's -I, -E and -S. Or install feedtune into the job's environment."

const (
	// listVariable names a file, to which each Python that loads the hook adds its process id.
	listVariable = "_FEEDTUNE_HOOKED"
	// watcherVariable makes this binary the watcher of that process.
	watcherVariable = "_FEEDTUNE_WATCHED"
	// unseenVariable has the job's id, and what to say if the list never gets the line seenLoader.
	unseenVariable, seenLoader = "_FEEDTUNE_UNSEEN", "loader"
	pollInterval               = 200 * time.Millisecond
)

var ignoresEnvironment = regexp.MustCompile(`^-[bBdOqsuv]*[IES]\w*$`)

// Hooked returns the ids in a list of the processes that have loaded the hook.
func Hooked(list string) []string {
	text, _ := os.ReadFile(list) // no file means none
	return strings.Fields(string(text))
}

// Survey looks for a process under leader that has loaded PyTorch, and says whether it, or a parent, has the hook.
func Survey(leader int, list string) (usesTorch, isHooked bool) {
	members := append(host.Descendants(leader), leader)
	usesTorch = slices.ContainsFunc(members, hasLoadedTorch) // first, since the hook comes before PyTorch
	hooked := Hooked(list)
	return usesTorch, slices.ContainsFunc(members, func(pid int) bool {
		return slices.Contains(hooked, innermostID(pid))
	})
}

// innermostID is the id that a process knows itself by, also in a container.
func innermostID(pid int) string {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	for line := range strings.Lines(string(status)) {
		if ids := strings.Fields(line); len(ids) > 1 && ids[0] == "NSpid:" {
			return ids[len(ids)-1]
		}
	}
	return strconv.Itoa(pid)
}

func hasLoadedTorch(pid int) bool {
	maps, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid)) // it may have ended
	return bytes.Contains(maps, []byte("/libtorch_python."))
}

// Watch is for a process that is about to become the command, under the hook's environment. It starts one that says so
// if the job runs without the hook, and returns the variables that the job then needs. With withoutLoader it also says
// that, if the job reads no loader. Otherwise a plain Python needs no watcher.
func Watch(command, environment []string, withoutLoader string) []string {
	dir, isPython := folderOf(environment), strings.HasPrefix(filepath.Base(command[0]), "python")
	isPlain := isPython && !slices.ContainsFunc(command[1:min(3, len(command))], ignoresEnvironment.MatchString)
	if dir == "" || isPlain && withoutLoader == "" {
		return nil
	}
	list, err := os.CreateTemp(dir, "hooked-") // other nodes may see this folder
	self, selfErr := os.Executable()
	if err != nil || list.Close() != nil || selfErr != nil {
		return nil
	}
	// The shell ends at once, so that the job has no child which it did not start.
	starter := &exec.Cmd{Path: "/bin/sh", Args: []string{"sh", "-c", `"$0" &`, self}, Stderr: os.Stderr, Dir: "/"}
	variables := []string{listVariable + "=" + list.Name()}
	if withoutLoader != "" {
		variables = append(variables, fmt.Sprintf("%s=%d %s", unseenVariable, os.Getpid(), withoutLoader))
	}
	starter.Env = append([]string{fmt.Sprint(watcherVariable, "=", os.Getpid())}, variables...)
	starter.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if starter.Run() != nil {
		_ = os.Remove(list.Name()) // it is empty
		return nil
	}
	return variables
}

func init() {
	job, err := strconv.Atoi(os.Getenv(watcherVariable))
	if err != nil {
		return
	}
	list := os.Getenv(listVariable)
	isLost := watch(job, list)
	_, withoutLoader, _ := strings.Cut(os.Getenv(unseenVariable), " ")
	if !isLost && withoutLoader != "" && !awaitLoader(job, list) {
		fmt.Fprintln(os.Stderr, "feedtune:", withoutLoader)
	}
	_ = os.Remove(list) // the hook adds to it only while it exists
	if isLost {
		fmt.Fprintln(os.Stderr,
			"feedtune: warning: the job is not tuned, since no Python in it loaded feedtune's hook.", Remedy)
	}
	os.Exit(0)
}

func watch(job int, list string) (isLost bool) {
	for began := time.Now(); isRunning(job); time.Sleep(pollInterval) {
		if usesTorch, isHooked := Survey(job, list); usesTorch {
			return !isHooked
		}
		if time.Since(began) > time.Minute && len(Hooked(list)) > 0 { // it may never load PyTorch
			return false
		}
	}
	return len(Hooked(list)) == 0
}

func awaitLoader(job int, list string) (isSeen bool) {
	for isRunning(job) && !slices.Contains(Hooked(list), seenLoader) {
		time.Sleep(pollInterval)
	}
	return slices.Contains(Hooked(list), seenLoader)
}

// isRunning is false for a process that has ended, and whose parent has yet to collect it. One with other threads has
// not ended: its first thread is also a zombie for a moment while another calls exec.
func isRunning(pid int) bool {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)) // macOS has none
	hasEnded := bytes.Contains(status, []byte("\nState:\tZ")) && bytes.Contains(status, []byte("\nThreads:\t1\n"))
	return syscall.Kill(pid, 0) == nil && !hasEnded
}
