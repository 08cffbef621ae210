package python

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/feedtune/feedtune/internal/retry"
	"github.com/feedtune/feedtune/probe"
)

// followTraffic passes what the agents write to their log from now on to the
// recorder, until stop is called. Workers have no pipe to feedtune, so it is a file.
func followTraffic(scratch string, recorder *probe.Recorder) (stop func()) {
	log, err := os.OpenFile(filepath.Join(scratch, "traffic"), os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return func() {}
	}
	var pending []byte
	read := func() {
		more, _ := io.ReadAll(log)
		pending = append(pending, more...)
		whole := bytes.LastIndexByte(pending, '\n') + 1
		for line := range bytes.Lines(pending[:whole]) {
			reportTraffic(string(line), recorder)
		}
		pending = pending[whole:]
	}
	done := make(chan struct{})
	var following sync.WaitGroup
	following.Go(func() {
		for ticks := time.Tick(50 * time.Millisecond); ; read() {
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
		read()
		_ = log.Close()
	}
}

func reportTraffic(line string, recorder *probe.Recorder) {
	fields := strings.SplitN(strings.TrimSuffix(line, "\n"), " ", 3)
	if len(fields) < 3 {
		return
	}
	status, _ := strconv.Atoi(fields[0])
	var traffic probe.Traffic
	traffic.Bytes, _ = strconv.ParseInt(fields[1], 10, 64)
	if status > 0 {
		traffic.Requests = 1
	}
	if retry.IsPassing(status) {
		traffic.Retries = 1
	}
	if recorder.Traffic(traffic); status == http.StatusTooManyRequests {
		recorder.Refused(retry.After(fields[2]))
	}
}
