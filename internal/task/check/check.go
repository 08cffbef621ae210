package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/feedtune/feedtune/probe"
)

// The outcomes of a check. Only a Fault makes the command fail.
const (
	Passed    = "pass"
	Warning   = "warning"
	Fault     = "fault"
	Unchecked = "unchecked"
)

// A Finding is the outcome of one check.
type Finding struct {
	Check   string `json:"check"`
	Status  string `json:"status"`
	Message string `json:"message"`
}

// An outcome is a Finding without its name.
type outcome struct{ status, message string }

func say(status, format string, arguments ...any) outcome {
	return outcome{status, fmt.Sprintf(format, arguments...)}
}

// A Report is all that Run found.
type Report struct {
	Config probe.Config `json:"config"`
	Ranks  int          `json:"ranks"`
	// Samples is what was read under Config. Complete says that it was a whole epoch.
	Samples  int       `json:"samples"`
	Complete bool      `json:"complete"`
	Fields   []Field   `json:"fields"`
	Checks   []Finding `json:"checks"`
	// Saved holds the first samples as files.
	Saved map[string][]byte `json:"-"`
}

// Faults returns the names of the checks that failed.
func (r Report) Faults() (names []string) {
	for _, finding := range r.Checks {
		if finding.Status == Fault {
			names = append(names, finding.Check)
		}
	}
	return names
}

// Options are the arguments of Run.
type Options struct {
	Config probe.Config
	// WorkersAssumed says that Config has more workers than the user does, to see what they would do.
	WorkersAssumed bool
	// Objective, if set, compares the samples under Config with those under the user's Defaults.
	Objective probe.Objective
	Defaults  probe.Config
	Seed      uint64
	// Budget is shared by the passes. Patience is what each may take on top, to start.
	Budget, Patience time.Duration
	// IdleStart is how long the user has allowed a loader to stand idle, if they have.
	IdleStart time.Duration
	// LeastStall is the idle time that is never taken for a hang. The default is probe.UsualStall.
	LeastStall time.Duration
	Keep       int
	// WithOneRank, if set, returns the same loader outside its group of ranks.
	WithOneRank func() (Subject, error)
	Say         func(string)
}

// mostPasses is how many readings share the budget.
const mostPasses = 8

// evidence is the readings from which the checks of order are made.
type evidence struct {
	// given is under the configuration, and again the same once more.
	given, again []Pass
	// alone is with one worker, and reseeded the same in another epoch.
	alone, reseeded []Pass
	// whole is alone on one rank, or nil if that cannot be had.
	whole []Pass
	// epochs are two readings with one worker and different seeds, which share samples if any do.
	epochs [2]Pass
	// orderVaries says that some seed gave another order than the first epoch's, and openingRecurs that two began with
	// the same samples.
	orderVaries, openingRecurs bool
	// identity is known to hold from one reading to the next if isStable.
	identity identity
	isStable bool
}

// Run makes every check.
func Run(ctx context.Context, subject Subject, options Options) (Report, error) {
	options.LeastStall = cmp.Or(options.LeastStall, probe.UsualStall)
	r := &reader{ctx: ctx, subject: subject, options: options, began: time.Now()}
	sameTraining := compare(ctx, options) // first, since reading may change the dataset
	given := Order{Config: options.Config, Seed: options.Seed, Keep: options.Keep}
	data := r.read(subject, "as configured", given)
	if r.err != nil && sameTraining.status == Fault {
		return Report{},
			fmt.Errorf("%w\nA comparison with and without workers found this: %s", r.err, sameTraining.message)
	}
	if r.err != nil {
		return Report{}, r.err
	}
	report := Report{
		Config: options.Config, Ranks: len(data), Samples: samplesIn(data), Complete: allComplete(data),
		Saved: data[0].Saved,
	}
	if report.Samples == 0 {
		return report,
			errors.New("the loader yielded nothing; check the path of its data, and that drop_last does not drop the " +
				"only batch")
	}
	given.Keep = 0
	e, resumed := r.gather(data, given), r.resume(data[0], given)
	if r.err != nil {
		return report, r.err
	}
	split := r.checkSplit(e, given)
	if r.err != nil {
		return report, r.err
	}
	withLabels := e.alone[0]
	if data[0].HasIndices {
		withLabels = data[0]
	}
	var deviations outcome
	report.Fields, deviations = checkFields(data)
	add := func(name string, o outcome) {
		report.Checks = append(report.Checks, Finding{name, o.status, o.message})
	}
	add("fields", deviations)
	add("duplicates", e.checkDuplicates())
	add("omissions", e.checkOmissions())
	add("idle_workers", checkWorkers(data, options.WorkersAssumed))
	add("uneven_ranks", checkRanks(e.given))
	add("rank_split", split)
	add("shuffle", e.checkShuffle(withLabels))
	add("seed", e.checkSeed())
	add("resume", e.checkResume(resumed))
	if options.Objective != nil {
		add("same_training", sameTraining)
	}
	return report, nil
}

func withWorkers(order Order, workers int) Order {
	if order.Config.Int(probe.Workers) > workers {
		order.Config = maps.Clone(order.Config)
		order.Config[probe.Workers] = workers
	}
	return order
}

func (r *reader) gather(data []Pass, given Order) (e evidence) {
	if e.given, given.Indices = data, data[0].HasIndices; given.Indices {
		e.given = r.read(r.subject, "the sampler", given)
		if r.ignoresIndices = r.holdsShares(data, e.given, given); r.ignoresIndices {
			e.given, given.Indices = asStreams(data), false
		}
	}
	e.again, e.alone = r.read(r.subject, "again with the same seed", given), e.given
	alone := withWorkers(given, 1)
	if !given.Indices && !alone.Config.Equal(given.Config) {
		e.alone = r.read(r.subject, "with one worker", alone)
	}
	reseeded := alone
	reseeded.Seed, reseeded.Epoch = given.Seed+1, 1
	e.reseeded = r.read(r.subject, "with another seed", reseeded)
	first, second, source := e.alone, e.reseeded, r.subject
	if len(data) == 1 {
		e.whole = e.alone
	} else if single := r.oneRank(); single != nil {
		e.whole = r.read(single, "with one rank", alone)
		// A rank gets other shards in each epoch, so its two readings may have nothing in common.
		if !given.Indices {
			first, second, source = e.whole, r.read(single, "with one rank and another seed", reseeded), single
		}
	}
	if r.err != nil {
		return e
	}
	e.epochs = [2]Pass{first[0], second[0]}
	if given.Indices {
		e.identity, e.isStable = identity{"index"}, true
	} else if allComplete(e.alone) && allComplete(e.reseeded) {
		e.identity, e.isStable = identityOf(e.alone, e.reseeded)
	}
	e.orderVaries, e.openingRecurs = r.trySeeds(e, source, reseeded)
	return e
}

// resume returns nil if the loader has no state.
func (r *reader) resume(seen Pass, order Order) []Pass {
	if seen.State == "" {
		return nil
	}
	if order.ResumeAfter = max(1, seen.Batches/3); seen.State == "dataset" {
		order = withWorkers(order, 0) // workers advance copies of the dataset, whose state stays with them
	}
	return r.read(r.subject, "across a resume", order)
}
