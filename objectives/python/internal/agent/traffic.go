package agent

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/feedtune/feedtune/internal/base/retry"
	"github.com/feedtune/feedtune/probe"
)

// A trafficLog is what the agents write about their requests. Workers have no
// pipe to feedtune, so it is a file. traffic.py has its format.
type trafficLog struct {
	scratch string
	// read is how much of it has been reported.
	read int64
}

// follow passes the log on to the recorder until stop is called, and keeps the agents within its requests.
func (l *trafficLog) follow(recorder *probe.Recorder) (stop func()) {
	l.report(recorder, func(time.Duration) {}) // an earlier refusal is not this probe's
	allowance := filepath.Join(l.scratch, "allowance")
	if left, limited := recorder.RequestsLeft(); limited {
		_ = os.WriteFile(allowance, fmt.Appendf(nil, "%20d", left), 0o600) // without it the watchdog ends the probe
	} else {
		_ = os.Remove(allowance)
	}
	done := make(chan struct{})
	var following sync.WaitGroup
	following.Go(func() {
		for ticks := time.Tick(50 * time.Millisecond); ; l.report(recorder, recorder.Refused) {
			select {
			case <-done:
				return
			case <-ticks:
			}
		}
	})
	return func() {
		close(done)
		following.Wait()
		l.report(recorder, recorder.Refused)
	}
}

func (l *trafficLog) newLines() []byte {
	file, err := os.Open(filepath.Join(l.scratch, "traffic"))
	if err != nil {
		return nil
	}
	defer file.Close()
	text, _ := io.ReadAll(io.NewSectionReader(file, l.read, 64<<20))
	text = text[:bytes.LastIndexByte(text, '\n')+1]
	l.read += int64(len(text))
	return text
}

func (l *trafficLog) report(recorder *probe.Recorder, refused func(time.Duration)) {
	for line := range strings.Lines(string(l.newLines())) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), " ", 4)
		if len(fields) < 4 {
			continue
		}
		var traffic probe.Traffic
		traffic.Requests, _ = strconv.ParseInt(fields[0], 10, 64)
		traffic.Bytes, _ = strconv.ParseInt(fields[1], 10, 64)
		status, _ := strconv.Atoi(fields[2])
		if retry.IsPassing(status) {
			traffic.Retries = 1
		}
		if recorder.Traffic(traffic); status == http.StatusTooManyRequests {
			refused(retry.After(fields[3]))
		}
	}
}
