package simulate

import "time"

// A Queue is one pass of a DataLoader. It hands batches to its workers in turn, and delivers them in order.
type Queue struct {
	Workers, Prefetch int
	// Started is when the workers can begin.
	Started time.Duration
	// These hold when each batch was finished, and when the loop took it.
	ready, taken []time.Duration
}

// Delivered counts the batches so far.
func (q *Queue) Delivered() int { return len(q.taken) }

// Take returns how long a loop that asks now waits for the next batch, which takes load to make.
func (q *Queue) Take(now, load time.Duration) (wait time.Duration) {
	i, begins := len(q.taken), max(q.Started, now)
	if q.Workers > 0 {
		if begins = q.Started; i >= q.Workers {
			begins = q.ready[i-q.Workers]
		}
		if depth := q.Workers * max(1, q.Prefetch); i >= depth {
			begins = max(begins, q.taken[i-depth])
		}
	}
	q.ready = append(q.ready, begins+load)
	q.taken = append(q.taken, max(now, q.ready[i]))
	return q.taken[i] - now
}
