package live

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/feedtune/feedtune/internal/decide/online"
	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/internal/studies"
)

// A fullLink takes no command until it has been opened.
type fullLink struct {
	net.Conn
	isOpen bool
	got    []string
}

func (*fullLink) SetWriteDeadline(time.Time) error { return nil }

func (l *fullLink) Write(packet []byte) (int, error) {
	if !l.isOpen {
		return 0, os.ErrDeadlineExceeded
	}
	l.got = append(l.got, string(packet))
	return len(packet), nil
}

func nodeOf(machine host.Info) *node {
	options := Options{
		Definition: studies.Definition{Host: machine, Settings: map[string]string{}}, Store: func(*studies.Study) {},
	}
	return &node{Options: options, began: time.Now(), ranks: map[string]int{}}
}

func TestACommandThatWasDroppedIsSentAgain(t *testing.T) {
	n, link, own := nodeOf(host.Info{Cores: 8}), &fullLink{}, online.SettingsOf(0, 2)
	l := n.welcome(link, hello{PID: os.Getpid(), Settings: own})
	starved := online.Report{
		Settings: own, Steady: true, Batches: 10, Samples: 10, Seconds: 1, Wait: 0.8, LongWait: 0.8, Load: 0.8,
		TypicalLoad: 0.08,
	}
	for i := range 6 {
		link.isOpen = i > 3
		n.hear(t.Context(), l, &starved)
	}
	if len(link.got) != 1 || !strings.Contains(link.got[0], `"op":"change"`) {
		t.Errorf("it got %q", link.got)
	}
}

// start returns a process, and the first of its children.
func start(t *testing.T, script string) (pid, child int) {
	cmd := exec.CommandContext(t.Context(), "sh", "-c", script)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	output, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL), cmd.Wait() })
	if _, err := fmt.Fscan(output, &child); err != nil {
		t.Fatal(err)
	}
	return cmd.Process.Pid, child
}

func TestARankThatAnotherHasStartedIsNotItsWorker(t *testing.T) {
	first, second := start(t, "sleep 60 & echo $!; sleep 60; true")
	n := nodeOf(host.Info{Cores: 8})
	n.welcome(nil, hello{PID: first})
	n.welcome(nil, hello{PID: second})
	if workers := workersOf(first, []int{first, second}); slices.Contains(workers, second) ||
		!slices.Equal(n.roots(), []int{first}) {
		t.Errorf("the workers of %d are %v, and the job's roots %v", first, workers, n.roots())
	}
}

func TestEachTaskOfSrunHasItsOwnCoresAndMemory(t *testing.T) {
	const memory = 1 << 30
	ofTask := host.Info{Cores: 0.5, MemoryBytes: memory, MemoryLimit: "Slurm", IsMemoryPerTask: true}
	var headrooms []online.Headroom
	for _, runs := range [][]string{{"a", "b"}, {"a", "a"}} {
		n := nodeOf(ofTask)
		for _, run := range runs {
			pid, _ := start(t, "sleep 60 & echo $!; wait")
			n.welcome(nil, hello{PID: pid, Run: run})
		}
		headrooms = append(headrooms, n.headroomOf(t.Context(), n.loaders[0]))
	}
	tasks, ranks := headrooms[0], headrooms[1]
	if tasks.Cores != 0.5 || ranks.Cores != 0.25 || tasks.Spare[host.Memory] < memory*7/10 ||
		ranks.Spare[host.Memory] > memory/2 {
		t.Errorf("two tasks each have %+v, and two ranks of one task %+v", tasks, ranks)
	}
}
