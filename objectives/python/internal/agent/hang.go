package agent

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/internal/process/child"
	"github.com/feedtune/feedtune/probe"
)

const (
	// mostStacks is how many processes are asked where they hang.
	mostStacks = 12
	// mostFrames is kept of each stack, the innermost first.
	mostFrames = 12
)

// explainHang adds to a timeout what the processes printed and where they stand.
func explainHang(err error, scratch string, processes ...*child.Process) error {
	failure, ok := errors.AsType[*probe.Failure](err)
	if !ok || failure.Code != probe.Timeout {
		return err
	}
	explained := *failure
	var pids []int
	for _, process := range processes {
		explained.Detail += process.Output()
		pids = append(append(pids, process.Pid()), host.Descendants(process.Pid())...)
	}
	explained.Detail += strings.Join(stacksOf(pids[:min(len(pids), mostStacks)], filepath.Join(scratch, "stacks")),
		"\n")
	return &explained
}

var ourFrame = regexp.MustCompile(`feedtune_agent/|File "<string>"`)

// stacksOf asks one process at a time, since all write to one file. It leaves out repeats.
func stacksOf(pids []int, file string) (stacks []string) {
	for _, pid := range pids {
		if os.Truncate(file, 0) != nil || syscall.Kill(pid, syscall.SIGWINCH) != nil {
			continue
		}
		time.Sleep(25 * time.Millisecond)
		text, _ := os.ReadFile(file)
		frames := slices.DeleteFunc(slices.Collect(strings.Lines(string(text))), ourFrame.MatchString)
		if stack := strings.Join(frames[:min(len(frames), 1+mostFrames)], ""); len(frames) > 1 &&
			!slices.Contains(stacks, stack) {
			stacks = append(stacks, stack)
		}
	}
	return stacks
}
