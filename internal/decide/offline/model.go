package offline

import (
	"math"
	"slices"
	"time"

	"github.com/feedtune/feedtune/internal/decide/abtest"
	"github.com/feedtune/feedtune/internal/decide/supply"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

// followsModel reports whether the supply model covers all the knobs that are searched, or leaves them to A/B tests.
// It knows nothing of failures and limits, so after the first of those the sampler takes over.
func (t *Tuner) followsModel() bool {
	s := t.study
	isBeyond := func(knob studies.Knob) bool {
		isOfQueue := knob.Name == probe.Workers || knob.Name == probe.Prefetch || knob.Name == probe.PersistentWorkers
		return len(knob.Values) > 1 && !isOfQueue && t.askedValue(knob) == nil
	}
	hasTrouble := func(trial studies.Trial) bool { return trial.Rate == 0 && !trial.Repeated || trial.OverLimit != nil }
	return s.Sampler == studies.SamplerFeedtune && s.Goal == studies.GoalFastest && !s.AnyTrial(hasTrouble) &&
		s.Space.ValuesOf(probe.Workers) != nil && !slices.ContainsFunc(s.Space, isBeyond)
}

// nextFromModel returns the settings that the model rates best, if they are new and worth a probe, or nil.
func (t *Tuner) nextFromModel() probe.Config {
	s, leader := t.study, t.leader()
	if s.Start != nil && len(s.Trials) == 1 {
		if start := t.grid.Nearest(s.Start, s.Defaults); t.isNew(start) {
			return start
		}
	}
	model, configs := s.Model(), t.candidates()
	if model == nil || len(configs) == 0 {
		return nil
	}
	queues := make([]supply.Queue, len(configs))
	for i, config := range configs {
		queues[i] = supply.QueueOf(config)
	}
	best := model.Best(queues)
	config := configs[slices.Index(queues, best)]
	if t.isOpen(config) && !config.Same(leader) &&
		(leader == nil || model.IsWorthTrying(best, supply.QueueOf(leader))) {
		return config
	}
	if config = nil; leader != nil && !s.Observe(leader).IsFed() {
		config = t.testOfModel(leader, configs)
	}
	if config == nil && !t.isStepwise() {
		return s.WithKept(t.sampler.InDoubt())
	}
	return config
}

// testOfModel is for a step that still starves, where the model sees no remedy. Threads that spin may have passed
// for full cores, uneven batches for slow ones, and one count shows no contention. So each direction in which no
// probe has gone gets one.
func (t *Tuner) testOfModel(leader probe.Config, configs []probe.Config) probe.Config {
	s, present := t.study, supply.QueueOf(leader)
	more, deeper, fewer := max(1, 2*present.Workers), 4*present.Prefetch, present.Workers/2
	if s.Observe(leader).Bottleneck(s.FreeCores()) == supply.Cores {
		deeper, fewer = 0, 0
	}
	half, model := present, s.Model()
	half.Workers = fewer
	mayDo := model.Period(half) < abtest.KnobGain*abtest.KnobGain*model.Period(present)
	for _, trial := range s.Trials {
		if q := supply.QueueOf(trial.Config); s.HasKept(trial.Config) {
			if q.Workers > present.Workers {
				more = 0
			} else if q.Workers < present.Workers && (q.Workers >= fewer || !mayDo) {
				fewer = 0
			}
			if q.Workers > 0 && q.Prefetch > max(2, s.Defaults.Int(probe.Prefetch)) {
				deeper = 0
			}
		}
	}
	for _, wanted := range []probe.Config{{probe.Workers: more}, {probe.Prefetch: deeper}, {probe.Workers: fewer}} {
		config := s.WithKept(t.grid.Nearest(wanted, leader))
		if wanted[wanted.Names()[0]] != 0 && t.isNew(config) && slices.ContainsFunc(configs, config.Same) {
			return config
		}
	}
	return nil
}

// modelPlan gives a probe a few times what the model expects it to take. It fits unless even that much is not left,
// and there is a gain to confirm.
func (t *Tuner) modelPlan(config probe.Config, limit time.Duration) (plan probe.Plan, fits bool) {
	s, q := t.study, supply.QueueOf(config)
	plan = t.searchPlan(config, limit)
	plan.MinWindow, plan.Floor = plan.MaxWindow, 0 // these probes are few, and each steers the next
	model, first := s.Model(), s.Trials[studies.FixedAt(s.Trials)]
	if model == nil {
		return plan, true
	}
	samples := max(float64(max(1, q.Workers))*max(1, first.BatchSamples), t.stepSamples())
	expected := seconds(2*samples*model.Period(q)) + min(plan.Stepwise, fedWatch)
	plan.GiveUp = 2*(expected+seconds(t.costs.Overhead(config))) + 3*max(plan.Stepwise/2, plan.MaxWindow) + time.Second
	return plan, expected < limit || t.leader() == nil || t.leader().Same(s.Defaults)
}

// smallestAsFast lets repeated probes overrule the sampler's prior, which a few probes cannot do within the sampler.
func (t *Tuner) smallestAsFast(leader probe.Config) probe.Config {
	s, smallest, lead := t.study, leader, t.study.Summarize(leader, "")
	for _, trial := range s.Trials {
		rival := s.Summarize(trial.Config, "")
		if lead != nil && rival != nil && rival.Probes > 1 && rival.Rate > (1-supply.Indifference)*lead.Rate &&
			supply.QueueOf(trial.Config).IsClearlySmaller(supply.QueueOf(smallest)) && s.HasKept(trial.Config) &&
			t.grid.Contains(trial.Config) && !s.IsRuledOut(trial.Config) && !s.Straggles(trial.Config) {
			smallest = t.grid.Nearest(trial.Config, nil)
		}
	}
	return s.WithKept(smallest)
}

// isOpen reports whether a configuration is new, or has had a few probes that were too rough to judge it.
func (t *Tuner) isOpen(config probe.Config) bool {
	probes := t.study.ProbesOf(config, "")
	isRough := func(m probe.Measurement) bool { return m.RelativeError > searchPrecision || m.Stragglers.Count > 0 }
	return t.isNew(config) || len(probes) < usualRepeats && slices.ContainsFunc(probes, isRough)
}

func (t *Tuner) isNew(config probe.Config) bool {
	return !t.study.AnyTrial(func(trial studies.Trial) bool { return trial.Config.Same(config) })
}

// candidates returns the settings that may have the next probe. No queue is shallower than PyTorch's or the job's
// own, if the space has another, and the job's own kind of workers comes first.
func (t *Tuner) candidates() (configs []probe.Config) {
	s, tried := t.study, 0
	for _, trial := range s.Trials {
		tried = max(tried, trial.Config.Int(probe.Workers))
	}
	own := t.grid.Nearest(s.Defaults.With(probe.Workers, 1), nil)
	var space studies.Space
	for _, knob := range s.Space {
		values := probe.Values{own[knob.Name]}
		switch knob.Name {
		case probe.Workers:
			above := t.grid.Nearest(probe.Config{probe.Workers: 2 * tried}, own).Int(probe.Workers)
			values = countsWithin(knob.Values, 0, max(above, supply.MostWorkers(tried, s.Host.Share(s.Ranks).Cores)))
		case probe.Prefetch:
			values = countsWithin(knob.Values, max(2, s.Defaults.Int(probe.Prefetch)), math.MaxInt)
		case probe.PersistentWorkers:
			values = append(values,
				slices.DeleteFunc(slices.Clone(knob.Values), func(v any) bool { return v == values[0] })...)
		}
		space = append(space, studies.Knob{Name: knob.Name, Values: values})
	}
	for _, config := range space.Configs() {
		if config = s.WithKept(t.grid.Nearest(config, nil)); !t.sampler.IsRisky(config) {
			configs = append(configs, config)
		}
	}
	return configs
}

// countsWithin returns all the values if none lies in the range.
func countsWithin(values probe.Values, least, most int) probe.Values {
	within := slices.DeleteFunc(slices.Clone(values), func(value any) bool {
		n, _ := value.(int)
		return n < least || n > most
	})
	if len(within) == 0 {
		return values
	}
	return within
}

// withoutWorkers returns the baseline with none, once, if the batches are costly to send. No model would guess that.
func (t *Tuner) withoutWorkers() probe.Config {
	s := t.study
	wasTried := s.AnyTrial(func(trial studies.Trial) bool { return trial.Config.InProcess() })
	if wasTried || s.MostTensors() < probe.ManyTensors || s.Sampler != studies.SamplerFeedtune ||
		!slices.Contains(s.Space.ValuesOf(probe.Workers), any(0)) {
		return nil
	}
	return t.grid.Nearest(s.Defaults.With(probe.Workers, 0), nil)
}
