package agent

import (
	"cmp"
	"time"

	"github.com/feedtune/feedtune/probe"
)

// A rankWait is how long one rank has waited for data since its first batch.
type rankWait struct{ first, last, waited time.Duration }

func (w *rankWait) add(batch probe.Batch) {
	if w.first == 0 {
		w.first = batch.End
	} else {
		w.last, w.waited = batch.End, w.waited+batch.Wait
	}
}

type rankWaits []rankWait

// byNode returns the share of the time that each node's slowest rank waited. The others wait for it inside their step.
func (waits rankWaits) byNode(nodes []string, own string) map[string]float64 {
	shares := map[string]float64{}
	for rank, w := range waits {
		if node := cmp.Or(nodes[rank], own); w.last > w.first {
			shares[node] = max(shares[node], min(1, w.waited.Seconds()/(w.last-w.first).Seconds()))
		}
	}
	return shares
}
