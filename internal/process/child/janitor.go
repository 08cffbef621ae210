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

	"github.com/feedtune/feedtune/probe/host"
)

// The janitor is this binary, started again. It is told what feedtune is in
// charge of, and clears that away if its pipe closes first, as it does after kill -9.
const janitorVariable = "FEEDTUNE_JANITOR"

// A charge is a process group or a scratch folder.
type charge struct {
	Leader int
	Grace  time.Duration
	Folder string
}

func init() {
	if os.Getenv(janitorVariable) == "" {
		return
	}
	var charges []charge
	for orders := json.NewDecoder(os.Stdin); ; {
		var latest []charge
		if orders.Decode(&latest) != nil {
			break
		}
		charges = latest
	}
	clearAway(charges)
	os.Exit(0)
}

func clearAway(charges []charge) {
	var ending sync.WaitGroup
	killed := make([][]int, len(charges))
	for i, c := range charges {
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
	for _, c := range charges {
		if c.Folder != "" {
			scratch := &Scratch{Dir: c.Folder}
			scratch.noteProcesses(slices.Concat(killed...))
			scratch.remove()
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
	charges map[*charge]charge
	process *exec.Cmd
	orders  io.WriteCloser
}

// entrust puts something in the janitor's care, until forget is called.
func entrust(c charge) (forget func()) {
	change := func(edit func()) {
		janitor.Lock()
		defer janitor.Unlock()
		if janitor.charges == nil {
			janitor.charges = map[*charge]charge{}
			startJanitor()
		}
		edit()
		if janitor.process != nil {
			_ = json.NewEncoder(janitor.orders).Encode(slices.Collect(maps.Values(janitor.charges))) // see startJanitor
		}
		if len(janitor.charges) == 0 {
			stopJanitor()
		}
	}
	change(func() { janitor.charges[&c] = c })
	return sync.OnceFunc(func() { change(func() { delete(janitor.charges, &c) }) })
}

// startJanitor may fail without a word: the agent also ends its own group, and the next run sweeps.
func startJanitor() {
	self := "/proc/self/exe"
	if _, err := os.Stat(self); err != nil {
		self, _ = os.Executable()
	}
	cmd := &exec.Cmd{Path: self, Args: []string{"janitor-of-probes"}, Dir: "/", Env: append(os.Environ(), janitorVariable+"=1")}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // out of reach of the terminal's signals
	orders, err := cmd.StdinPipe()
	if err == nil && cmd.Start() == nil {
		janitor.process, janitor.orders = cmd, orders
	}
}

func stopJanitor() {
	if janitor.process != nil {
		_ = janitor.process.Process.Kill() // it has nothing left to do
		_ = janitor.process.Wait()
	}
	janitor.charges, janitor.process = nil, nil
}
