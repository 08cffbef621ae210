package tuner

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/feedtune/feedtune/probe"
)

const (
	// These are the most that a stepwise probe of the baseline, and of other settings, goes on after its first batch.
	baselineSteps, finalistSteps = 12 * time.Second, 16 * time.Second
	// A job that keeps fewer than idleCores busy takes none from its step.
	idleCores = 0.3
	// overlapShare is by how much a step on a cached batch must be slower to show that a device has worked during the waits.
	overlapShare = 0.15
)

// stages holds what is known of the step and of the loader apart.
type stages struct {
	// Ceiling is the step on a cached batch, or nil.
	Ceiling  *stage  `json:"ceiling,omitempty"`
	Supplies []stage `json:"supplies,omitempty"`
	// Winner is set once the evidence from each step is to confirm it.
	Winner probe.Config `json:"winner,omitempty"`
	// GivenUp says that the usual search has taken over, and Fed that there was nothing to search for.
	GivenUp bool `json:"given_up,omitempty"`
	Fed     bool `json:"fed,omitempty"`
	// EndSeconds is the study's age after the latest of these probes, or of the checks.
	EndSeconds float64 `json:"end_seconds,omitempty"`
}

// A stage is one such probe. Its rate is 0 if it failed or ran out of time.
type stage struct {
	Config probe.Config `json:"config"`
	probe.Measurement
}

// hasStages reports whether the step is real or emulated, and no knob is free to change what it takes.
func (t *Tuner) hasStages() bool {
	s := t.study
	return (s.Step > 0 || t.subject.Abilities.Supply) && s.Goal == GoalFastest && t.options.MaxRequests == 0 && !s.mayChangeStep()
}

// ownProbes returns those of the baseline that are not rough.
func (s *Study) ownProbes() []probe.Measurement { return whole(probesOf(s.Trials, s.Defaults, "")) }

func whole(probes []probe.Measurement) []probe.Measurement {
	return slices.DeleteFunc(probes, func(m probe.Measurement) bool { return m.CutShort })
}

// slowBaseline returns the first stepwise probe of the job's own settings, or nil.
func (s *Study) slowBaseline() *probe.Measurement {
	for _, m := range s.ownProbes() {
		if m.Steps != nil {
			return &m
		}
	}
	return nil
}

// ceiling measures the step alone, unless the baseline has shown it as it is: with idle cores, and no device that works on meanwhile.
func (t *Tuner) ceiling(*step) (*step, error) {
	s, own := t.study, t.study.ownProbes()
	if !t.hasStages() || !t.subject.Abilities.Cached || s.Finished || s.stages.Ceiling != nil || len(own) == 0 || len(s.Trials) > 1 {
		return nil, nil
	}
	base := own[0]
	cycle := base.WindowSeconds / float64(max(1, base.SteadyTo-base.SteadyFrom))
	mayHideStep := len(s.Host.GPUs) > 0 && cycle >= probe.SlowStep.Seconds() && base.WaitShare > probe.FedShare
	mayCrowdStep := base.Cores > saturated*s.Host.Cores && !s.Defaults.InProcess() && base.WaitShare < probe.FedShare
	mayTakeCores := base.Steps != nil && base.Cores > idleCores && base.WaitShare > probe.FedShare
	if !mayHideStep && !mayCrowdStep && !mayTakeCores {
		return nil, nil
	}
	config := t.grid.Nearest(probe.Config{probe.Workers: min(1, s.Defaults.Int(probe.Workers))}, s.Defaults)
	plan := probe.Plan{MinWindow: time.Second, MaxWindow: time.Second, Stepwise: 3 * time.Second, EndsIfFed: true, Limit: t.left() / 4}
	next := t.stageStep(config, plan)
	next.Request.Cached = true
	return next, nil
}

func (t *Tuner) stageStep(config probe.Config, plan probe.Plan) *step {
	t.addTimeouts(&plan, Trial{Config: config, Phase: PhaseStage})
	return &step{Proposal: t.proposalOf(PhaseStage, config, plan)}
}

func (t *Tuner) supplyStep(config probe.Config, plan probe.Plan) *step {
	next := t.stageStep(config, plan)
	next.Request.Supply, next.Request.Step = true, 0
	return next
}

func (t *Tuner) recordStage(told *step, measurement probe.Measurement, err error) error {
	if _, failed := errors.AsType[*probe.Failure](err); err != nil && !failed && !errors.Is(err, probe.ErrOutOfTime) {
		return err
	}
	measurement.Batches = nil
	switch found := (stage{told.Request.Config, measurement}); {
	case told.isAside:
		if found.CutShort {
			found.Rate = 0
		}
		t.study.further.Probes = append(t.study.further.Probes, found)
	case told.Request.Cached:
		t.study.stages.Ceiling = &found
	default:
		t.study.stages.Supplies = append(t.study.stages.Supplies, found)
		t.study.pendingTryout(true)
	}
	return errors.Join(t.storeStages(), t.storeFurther())
}

func (t *Tuner) storeStages() error {
	t.study.stages.EndSeconds = (t.age + t.now()).Seconds()
	return t.store.setJSON(stagesKey, t.study.stages)
}

// stepSeconds returns the step's time for a sample, given a probe of the baseline.
func (s *Study) stepSeconds(base probe.Measurement) float64 {
	if ceiling := cmp.Or(s.stages.Ceiling, &stage{}); ceiling.Rate > 0 {
		return (1 - ceiling.WaitShare) / ceiling.Rate
	}
	return (1 - base.WaitShare) / base.Rate
}

// hidesStep reports whether a device works on while the baseline waits, so that its waits say little.
func (s *Study) hidesStep(base probe.Measurement) bool {
	return s.stepSeconds(base) > (1+overlapShare)*(1-base.WaitShare)/base.Rate && len(s.Host.GPUs) > 0
}
