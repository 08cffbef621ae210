package child

import (
	"encoding/json"
	"io"
	"maps"
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/feedtune/feedtune/internal/host"
)

// The janitor is this binary, started again. It is told what feedtune is in
// charge of, and clears that away if its pipe closes first, as it does after kill -9.
const janitorVariable = "_FEEDTUNE_JANITOR"

// A cleanupTarget is a process group or a scratch folder.
type cleanupTarget struct {
	Leader int
	Grace  time.Duration
	// Lifeline is the named pipe that keeps the group alive while the janitor holds it.
	Lifeline string
	Folder   string
}

func init() {
	if os.Getenv(janitorVariable) == "" {
		return
	}
	var targets []cleanupTarget
	held := map[string]bool{}
	for updates := json.NewDecoder(os.Stdin); ; {
		var latest []cleanupTarget
		if updates.Decode(&latest) != nil {
			break
		}
		targets = latest
		for _, c := range targets {
			if c.Lifeline != "" && !held[c.Lifeline] {
				_, err := syscall.Open(c.Lifeline, syscall.O_RDWR, 0)
				held[c.Lifeline] = err == nil
			}
		}
	}
	clearAway(targets)
	os.Exit(0)
}

func clearAway(targets []cleanupTarget) {
	var ending sync.WaitGroup
	killed := make([][]int, len(targets))
	for i, c := range targets {
		if c.Leader > 0 {
			ending.Go(func() {
				strays := host.Descendants(c.Leader)
				awaitEnd(c.Leader, c.Grace)
				killed[i] = killTree(c.Leader, append(strays, host.Descendants(c.Leader)...))
				awaitEnd(c.Leader, time.Second)
			})
		}
	}
	ending.Wait()
	for _, c := range targets {
		if c.Folder != "" {
			scratch := &Scratch{Dir: c.Folder}
			scratch.noteProcesses(slices.Concat(killed...))
			scratch.remove()
		}
	}
	// The janitor's end would kill the helpers that are still removing shared memory.
	for _, c := range targets {
		if c.Leader > 0 {
			for _, helper := range host.Group(c.Leader) {
				awaitEnd(helper, 2*time.Second)
			}
		}
	}
}

func awaitEnd(pid int, limit time.Duration) {
	// A zombie has no resident memory, and in a container nobody may ever collect it.
	for end := time.Now().Add(limit); time.Now().Before(end) && host.ResidentBytes(pid) > 0; {
		time.Sleep(20 * time.Millisecond)
	}
}

var janitor struct {
	sync.Mutex
	targets map[*cleanupTarget]cleanupTarget
	process *exec.Cmd
	updates io.WriteCloser
}

// entrust puts something in the janitor's care, until forget is called.
func entrust(c cleanupTarget) (forget func()) {
	change := func(edit func()) {
		janitor.Lock()
		defer janitor.Unlock()
		if janitor.targets == nil {
			janitor.targets = map[*cleanupTarget]cleanupTarget{}
			startJanitor()
		}
		edit()
		if janitor.process != nil {
			// See startJanitor.
			_ = json.NewEncoder(janitor.updates).Encode(slices.Collect(maps.Values(janitor.targets)))
		}
		if len(janitor.targets) == 0 {
			stopJanitor()
		}
	}
	change(func() { janitor.targets[&c] = c })
	return sync.OnceFunc(func() { change(func() { delete(janitor.targets, &c) }) })
}

// startJanitor may fail without a word: the agent also ends its own group, and the next run sweeps.
func startJanitor() {
	self := "/proc/self/exe"
	if _, err := os.Stat(self); err != nil {
		self, _ = os.Executable()
	}
	cmd := &exec.Cmd{
		Path: self, Args: []string{"janitor-of-probes"}, Dir: "/", Env: append(os.Environ(), janitorVariable+"=1"),
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // out of reach of the terminal's signals
	updates, err := cmd.StdinPipe()
	if err == nil && cmd.Start() == nil {
		janitor.process, janitor.updates = cmd, updates
	}
}

func stopJanitor() {
	if janitor.process != nil {
		_ = janitor.process.Process.Kill() // it has nothing left to do
		_ = janitor.process.Wait()
	}
	janitor.targets, janitor.process = nil, nil
}
