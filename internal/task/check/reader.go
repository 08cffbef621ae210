package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/feedtune/feedtune/probe"
)

// A reader makes passes until one fails.
type reader struct {
	ctx     context.Context
	subject Subject
	options Options
	err     error
	began   time.Time
	// single is the loader on one rank, once it has been opened.
	single Subject
	// ignoresIndices is set where the ranks' indices cannot be compared.
	ignoresIndices bool
	// slowestStart is the longest wait for a first batch that did come.
	slowestStart time.Duration
}

// share is the part of the budget that one reading, or one series of short ones, may take.
func (r *reader) share() time.Duration { return r.options.Budget / mostPasses }

func (r *reader) read(subject Subject, why string, order Order) []Pass {
	if r.err == nil {
		r.options.Say("Reading " + why)
	}
	return r.readQuietly(subject, why, order)
}

func (r *reader) readQuietly(subject Subject, why string, order Order) []Pass {
	if r.err != nil {
		return nil
	}
	passes, err := r.attempt(subject, order)
	if hang, ok := errors.AsType[*Hang](err); ok {
		err = r.explain(subject, order, hang)
	}
	if err != nil {
		r.err = fmt.Errorf("reading %s: %w", why, err)
	}
	return passes
}

func (r *reader) attempt(subject Subject, order Order) ([]Pass, error) {
	order.Limit = cmp.Or(order.Limit, r.share())
	order.Idle, order.Locked = r.patience()
	patience := r.options.Patience + 3*r.share()
	ctx, cancel := context.WithTimeoutCause(r.ctx, patience, &probe.Failure{
		Code: probe.Timeout, Message: fmt.Sprintf("the reading did not end in %s", patience.Round(time.Second)),
		Remedy: "If it is only slow to start, raise --start-timeout.",
	})
	defer cancel()
	passes, err := subject.Read(ctx, order)
	if r.ignoresIndices {
		passes = asStreams(passes)
	}
	for _, pass := range passes {
		r.slowestStart = max(r.slowestStart, time.Duration(pass.FirstBatchSeconds*float64(time.Second)))
	}
	return passes, err
}

// oneRank returns the loader outside its group of ranks, or nil if that cannot be had.
func (r *reader) oneRank() Subject {
	if r.single == nil && r.options.WithOneRank != nil && r.err == nil {
		r.single, r.err = r.options.WithOneRank()
	}
	return r.single
}

// tries counts a series of short readings, and ends it once it has had its share of the budget, or none is left.
func (r *reader) tries(most int) iter.Seq[int] {
	return func(yield func(int) bool) {
		began := time.Now()
		for try := range most {
			if !yield(try) || time.Since(began) > r.share() || time.Since(r.began) > r.options.Budget {
				return
			}
		}
	}
}
