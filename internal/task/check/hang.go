package check

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/feedtune/feedtune/probe"
)

// mostThreads is how many threads are named.
const mostThreads = 6

// A Hang is the error of a pass that stopped delivering. It describes the rank that had come least far.
type Hang struct {
	*probe.Failure `json:"-"`
	Samples        int  `json:"-"`
	Workers        int  `json:"workers"`
	Forks          bool `json:"forks"`
	// Threads names those that ran beside the loop when the workers were started.
	Threads []string `json:"threads"`
}

// patience says how long a loader may neither deliver nor work. A wait for a lock gets the
// least. Any other may be for a server or a timer, so it gets the budget but for a quarter, which is left to explain
// it.
func (r *reader) patience() (idle, locked time.Duration) {
	locked = max(r.options.LeastStall, r.options.Budget/4, 3*r.slowestStart)
	return max(locked, 2*r.options.LeastStall, r.options.Budget*3/4-time.Since(r.began), r.options.IdleStart), locked
}

// explain says where a loader hung, and reads it without workers to learn whether they are the cause.
func (r *reader) explain(subject Subject, order Order, hang *Hang) error {
	failure := *hang.Failure
	where := "before its first batch"
	if hang.Samples > 0 {
		where = fmt.Sprintf("after %d samples", hang.Samples)
	}
	failure.Message = fmt.Sprintf("the loader hung %s, with %d workers: %s", where, hang.Workers, failure.Message)
	cause := "Look for a deadlock where the stacks above end."
	if hang.Workers > 0 {
		r.options.Say("It hung. Reading without workers")
		// One worker's share of a stream may hold the sample that hangs.
		needed := hang.Samples*hang.Workers + 1
		plain := withWorkers(Order{
			Config: order.Config, Seed: order.Seed, Epoch: order.Epoch, NoWorkers: true, MostSamples: needed,
		}, 0)
		passes, err := r.attempt(subject, plain)
		_, hangsToo := errors.AsType[*Hang](err)
		switch {
		case r.ctx.Err() != nil:
			return err
		case hangsToo:
			cause = "It hangs without workers too. " + cause
		case err == nil && allReach(passes, needed):
			cause = blameWorkers(hang)
			if r.options.WorkersAssumed {
				cause += " The workers were added for this check; --workers 0 checks the loader without them."
			}
		}
	}
	failure.Remedy = strings.TrimSpace(cause + " " + failure.Remedy)
	return probe.Redacted(&failure)
}

func allReach(passes []Pass, samples int) bool {
	for _, pass := range passes {
		if !pass.Complete && pass.Samples < samples {
			return false
		}
	}
	return true
}

func blameWorkers(hang *Hang) string {
	const works = "With 0 workers it gets past that point"
	if !hang.Forks {
		return works + ". Look for a deadlock in worker_init_fn, and in what the workers share."
	}
	running := ""
	if len(hang.Threads) > 0 {
		running = fmt.Sprintf(" (here %s)", strings.Join(hang.Threads[:min(len(hang.Threads), mostThreads)], ", "))
	}
	return works + ", so the likely cause is the fork: a forked worker inherits the locks of the threads started " +
		"before it" + running +
		`, but not the threads that would release them. Give the DataLoader multiprocessing_context="spawn", or ` +
		`start those threads only in the workers.`
}
