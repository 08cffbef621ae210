package offline

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/c-bata/goptuna"

	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

// The values that a zero in Options stands for.
const (
	DefaultBudget       = 2 * time.Minute
	DefaultStartTimeout = 10 * time.Minute
)

// Options are the arguments of Tune and Open.
type Options struct {
	studies.Definition
	// Name names the study in Storage. A name that is there already is resumed.
	Name string
	// Storage keeps the study; see package storage. If nil, it is kept in memory.
	Storage goptuna.Storage
	// Budget counts from the first batch. StartTimeout is the time allowed until then.
	Budget, StartTimeout time.Duration
	// Soak, if set, runs the answer for this long after the study, outside its budget.
	Soak time.Duration
	// Elapsed is time that was spent on starting the objective, before Tune.
	Elapsed time.Duration
	// Spent, if set, is how long ago the job had its first batch, from which the budget then counts.
	Spent time.Duration
	// SkipCheck leaves out the check of the same training, for a study whose answer no job will use.
	SkipCheck bool
	// SetAside, if set, is asked during the search how much of the budget the caller will need
	// afterwards. It gets the rates of the baseline and of the leader. A confirmation that has no intervals yet may use
	// that time.
	SetAside func(baseline, leader float64) time.Duration
	// Progress, if set, is called before and after each probe.
	Progress func(Progress)
	// Yield, if set, is called before each probe of the confirmation, so that other studies
	// can take their turn. The time that it takes is not counted.
	Yield func()
}

// Progress describes a running study.
type Progress struct {
	// Number counts the trials from 1.
	Number int
	// Trial is whole if Done. Before that, only its Config and Phase are set.
	Trial studies.Trial
	Done  bool
	// Left is the rest of the budget, which starts to run once Started.
	Left    time.Duration
	Started bool
	// Leader is the answer so far, if any, and LeaderRate the mean of its probes.
	Leader     probe.Config
	LeaderRate float64
}

func (o *Options) complete(ctx context.Context) error {
	o.Name = cmp.Or(o.Name, "study")
	o.Budget = cmp.Or(o.Budget, DefaultBudget)
	o.StartTimeout = cmp.Or(o.StartTimeout, DefaultStartTimeout)
	limits := o.Limits
	if min(o.Budget, o.StartTimeout, o.Step, o.Soak, limits.FirstBatch) < 0 ||
		min(o.MaxRequests, limits.MemoryBytes) < 0 || limits.Cores < 0 {
		return errors.New("the budget, the start timeout, the step, the soak and the limits may not be negative")
	}
	return o.Complete(ctx)
}
