package tuner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/c-bata/goptuna"

	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/probe/host"
)

// The values that a zero in Options stands for.
const (
	DefaultBudget       = 2 * time.Minute
	DefaultStartTimeout = 10 * time.Minute
)

// The samplers.
const (
	SamplerFeedtune = "feedtune"
	SamplerTPE      = "tpe"
	SamplerRandom   = "random"
	SamplerGrid     = "grid"
)

// Samplers lists the samplers, the default first.
func Samplers() []string { return []string{SamplerFeedtune, SamplerTPE, SamplerRandom, SamplerGrid} }

// The goals.
const (
	// GoalFastest asks for the highest rate.
	GoalFastest = "fastest"
	// GoalCheapest asks for the least CPU and memory that keep the step 90% busy.
	GoalCheapest = "cheapest"
)

// A Definition is what a study is about. It is stored before the first probe.
// Only Space is required.
type Definition struct {
	// Target names what is tuned. Folder is where the study was started.
	Target string `json:"target"`
	Folder string `json:"folder,omitempty"`
	// Settings holds whatever else the caller needs to open the target again.
	Settings map[string]string `json:"settings,omitempty"`

	Space Space `json:"space"`
	// Defaults is the baseline to beat. If nil, it is the first value of each knob.
	Defaults probe.Config `json:"defaults"`
	// Start, if set, is tried right after the baseline: the answer of an earlier study.
	Start probe.Config `json:"start,omitempty"`

	Goal    string `json:"goal"`
	Sampler string `json:"sampler"`
	Seed    uint64 `json:"seed"`
	// Step is a pause after each batch, in place of a training step.
	Step time.Duration `json:"step_ns,omitempty"`
	// Ranks is the number of processes that share the host. Knobs are for one, and rates for all.
	Ranks int `json:"ranks,omitempty"`
	// Nodes is the number of such hosts, if the job has several.
	Nodes  int    `json:"nodes,omitempty"`
	Limits Limits `json:"limits,omitzero"`
	// MaxRequests bounds the requests of all trials together, over all resumes. A resume may change it.
	MaxRequests int64 `json:"max_requests,omitempty"`
	// Thorough spends most of the budget on the confirmation, for rates that are compared with other studies'.
	Thorough bool `json:"thorough,omitempty"`
	// ReadBuffer says that the knob buffer_size is known not to be a shuffle buffer.
	ReadBuffer bool `json:"read_buffer,omitempty"`
	// StateFixesWorkers says that the loader's checkpoints load only with the worker count that saved them.
	StateFixesWorkers bool `json:"state_fixes_workers,omitempty"`
	// UnknownClass names a loader's class that is changed only if it passes the check of the same training.
	UnknownClass string `json:"unknown_class,omitempty"`
	// Variables names the knobs that are environment variables, a change of which takes a new process.
	Variables []string `json:"variables,omitempty"`
	// Host is detected if its Cores is 0.
	Host    host.Info `json:"host"`
	Created time.Time `json:"created"`
}

// Options are the arguments of Tune and Open.
type Options struct {
	Definition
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
	// HasBegun says that the job has had its first batch already, so that the budget runs from the first probe's start.
	HasBegun bool
	// SkipCheck leaves out the check of the same training, for a study whose answer no job will use.
	SkipCheck bool
	// SetAside, if set, is asked during the search how much of the budget the caller will need
	// afterwards. It gets the rates of the baseline and of the leader. A confirmation that has no intervals yet may use that time.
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
	Trial Trial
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
	o.Goal = cmp.Or(o.Goal, GoalFastest)
	o.Sampler = cmp.Or(o.Sampler, SamplerFeedtune)
	o.Budget = cmp.Or(o.Budget, DefaultBudget)
	o.StartTimeout = cmp.Or(o.StartTimeout, DefaultStartTimeout)
	if err := o.Space.Validate(); err != nil {
		return err
	}
	if o.Defaults == nil {
		o.Defaults = probe.Config{}
		for _, knob := range o.Space {
			o.Defaults[knob.Name] = knob.Values[0]
		}
	}
	sameKnobs := !slices.ContainsFunc(o.Defaults.Names(), func(name string) bool { return o.Space.find(name) < 0 })
	switch {
	case !sameKnobs || len(o.Defaults) != len(o.Space):
		return fmt.Errorf("the defaults (%s) and the space (%s) must name the same knobs", o.Defaults, o.Space)
	case o.Budget < 0 || o.StartTimeout < 0 || o.Step < 0 || o.Soak < 0 || o.MaxRequests < 0 || o.Limits.MemoryBytes < 0 || o.Limits.Cores < 0 || o.Limits.FirstBatch < 0:
		return errors.New("the budget, the start timeout, the step, the soak and the limits may not be negative")
	case !slices.Contains(Samplers(), o.Sampler):
		return fmt.Errorf("there is no sampler %q; choose from %s", o.Sampler, strings.Join(Samplers(), ", "))
	case o.Goal != GoalFastest && o.Goal != GoalCheapest:
		return fmt.Errorf("there is no goal %q; choose %s or %s", o.Goal, GoalFastest, GoalCheapest)
	}
	if o.Host.Cores == 0 {
		o.Host = host.Detect(ctx)
	}
	if o.Created.IsZero() {
		o.Created = time.Now().UTC().Truncate(time.Second)
	}
	return nil
}

// differences names what keeps a stored study from going on as wanted.
func (d Definition) differences(wanted Definition) []string {
	var found []string
	compare := func(what string, was, now any) {
		if before, after := fmt.Sprint(was), fmt.Sprint(now); before != after {
			found = append(found, fmt.Sprintf("its %s was %s and is now %s", what, before, after))
		}
	}
	compare("target", d.Target, wanted.Target)
	compare("space", d.Space, wanted.Space)
	compare("baseline", d.Defaults, wanted.Defaults)
	compare("goal", d.Goal, wanted.Goal)
	compare("sampler", d.Sampler, wanted.Sampler)
	compare("number of ranks", max(1, d.Ranks), max(1, wanted.Ranks))
	compare("number of nodes", max(1, d.Nodes), max(1, wanted.Nodes))
	compare("step", d.Step, wanted.Step)
	compare("limit", d.Limits, wanted.Limits)
	if !d.Host.Like(wanted.Host) {
		compare("hardware", d.Host, wanted.Host)
	}
	return found
}
