package command

import (
	"testing"
	"time"
)

func FuzzProgressLines(f *testing.F) {
	f.Add("feedtune samples=32 time=1.5 wait=0.25", int64(1e9))
	f.Fuzz(func(t *testing.T, text string, last int64) {
		lastEnd := time.Duration(uint64(last) >> 4)
		if batch, err := parseLine(text, time.Second, lastEnd); err == nil &&
			(batch.End <= lastEnd || batch.Wait < 0 || batch.Wait > batch.End-lastEnd || batch.Samples < 0) {
			t.Errorf("%q after %d gave %+v", text, lastEnd, batch)
		}
	})
}
