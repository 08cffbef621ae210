package studies

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/probe"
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
	// HasGPU says that the job's framework sees one, which Host does only of NVIDIA's.
	HasGPU bool `json:"has_gpu,omitempty"`
	// Variables names the knobs that are environment variables, a change of which takes a new process.
	Variables []string `json:"variables,omitempty"`
	// Host is detected if its Cores is 0.
	Host    host.Info `json:"host"`
	Created time.Time `json:"created"`
}

// Complete fills in the defaults, and returns what is wrong.
func (d *Definition) Complete(ctx context.Context) error {
	d.Goal, d.Sampler = cmp.Or(d.Goal, GoalFastest), cmp.Or(d.Sampler, SamplerFeedtune)
	if err := d.Space.Validate(); err != nil {
		return err
	}
	if d.Defaults == nil {
		d.Defaults = probe.Config{}
		for _, knob := range d.Space {
			d.Defaults[knob.Name] = knob.Values[0]
		}
	}
	sameKnobs := !slices.ContainsFunc(d.Defaults.Names(), func(name string) bool { return d.Space.find(name) < 0 })
	switch {
	case !sameKnobs || len(d.Defaults) != len(d.Space):
		return fmt.Errorf("the defaults (%s) and the space (%s) must name the same knobs", d.Defaults, d.Space)
	case !slices.Contains(Samplers(), d.Sampler):
		return fmt.Errorf("there is no sampler %q; choose from %s", d.Sampler, strings.Join(Samplers(), ", "))
	case d.Goal != GoalFastest && d.Goal != GoalCheapest:
		return fmt.Errorf("there is no goal %q; choose %s or %s", d.Goal, GoalFastest, GoalCheapest)
	}
	if d.Host.Cores == 0 {
		d.Host = host.Detect(ctx)
	}
	if d.Created.IsZero() {
		d.Created = time.Now().UTC().Truncate(time.Second)
	}
	return nil
}

// HasDevice reports whether the step may run on an accelerator.
func (d Definition) HasDevice() bool { return d.HasGPU || len(d.Host.GPUs) > 0 }

// MayChangeStep reports whether a knob, such as the batch size, is free to change what the step takes.
func (d Definition) MayChangeStep() bool {
	return slices.ContainsFunc(d.Space, func(k Knob) bool {
		traits := probe.TraitsOf(k.Name)
		return len(k.Values) > 1 && !traits.IsTransport() && traits.Extra == nil
	})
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
