package python

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/probe/host"
)

const keepTheHook = "The hook travels in PYTHONPATH, so add to that variable (PYTHONPATH=$PYTHONPATH:DIR) and do not replace or clear it. " +
	"Leave out Python's -I, -E and -S."

// watchHook ends the context once the job runs PyTorch without the hook, since it would train on unseen.
func (l *scriptLauncher) watchHook(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	leader := l.job.Pid()
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(500 * time.Millisecond):
			}
			members := append(host.Descendants(leader), leader)
			usesTorch := slices.ContainsFunc(members, hasLoadedTorch) // first, since the hook comes before PyTorch
			hooked := l.hooked()
			if usesTorch && !slices.ContainsFunc(members, func(pid int) bool { return slices.Contains(hooked, innermostID(pid)) }) {
				cancel(&probe.Failure{Code: probe.Crashed, Message: "the script's Python started without feedtune's hook", Remedy: keepTheHook + " " + otherWays})
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}

func (l *scriptLauncher) hookedFile() string { return l.file("hooked") }

// hooked returns the ids of the processes that have loaded the hook.
func (l *scriptLauncher) hooked() []string {
	text, _ := os.ReadFile(l.hookedFile()) // no file means none
	return strings.Fields(string(text))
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
