package online

import "github.com/feedtune/feedtune/internal/host"

// Headroom is what one loader may take for another set of workers, beside the set that it has.
type Headroom struct {
	Cores float64
	// Spare holds what is left of each resource, up to the share that stays unused.
	Spare map[host.Resource]int64
	// PerWorker and PerBatch are what a worker and a batch in a queue take of each.
	PerWorker, PerBatch map[host.Resource]int64
	// Short names a resource that is about to run out.
	Short string
}

// lacks names a resource of which there is too little for those settings, or is "".
func (h Headroom) lacks(s Settings) string {
	for _, resource := range host.AllResources() {
		spare, known := h.Spare[resource]
		needed := int64(s.Workers) * (h.PerWorker[resource] + int64(s.Prefetch)*h.PerBatch[resource])
		if known && needed > max(0, spare) {
			return resource.Label()
		}
	}
	return ""
}
