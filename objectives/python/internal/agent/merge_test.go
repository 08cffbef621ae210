package agent

import (
	"slices"
	"testing"
	"time"

	"github.com/feedtune/feedtune/probe"
)

func TestRanksAreMerged(t *testing.T) {
	batch := func(end, wait time.Duration, samples int) probe.Batch {
		return probe.Batch{End: end, Wait: wait, Samples: samples}
	}
	for name, c := range map[string]struct {
		merger merger
		want   []probe.Batch
	}{
		"in step": {newMerger(2, true), []probe.Batch{batch(25, 7, 38), batch(35, 2, 14)}},
		"apart":   {newMerger(2, false), []probe.Batch{batch(10, 1, 20), batch(20, 2, 20), batch(30, 3, 17)}},
	} {
		for i := range time.Duration(4) {
			c.merger.add(0, batch(10*(i+1), i+1, 8))
		}
		if _, ready := c.merger.next(); ready {
			t.Errorf("%s: a batch was ready before the other rank had any", name)
		}
		c.merger.add(1, batch(25, 7, 30))
		c.merger.add(1, batch(35, 0, 6))
		var got []probe.Batch
		for merged, ready := c.merger.next(); ready; merged, ready = c.merger.next() {
			got = append(got, merged)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
