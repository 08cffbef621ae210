package offline

import (
	"cmp"
	"slices"

	"github.com/feedtune/feedtune/internal/decide/abtest"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

// nextForTest returns the next probe of an A/B test, which it begins where a knob is called for, or nil.
func (t *Tuner) nextForTest() probe.Config {
	if config := t.advanceTest(); config != nil {
		return config
	}
	s, leader := t.study, t.leader()
	if leader == nil || s.Sampler != studies.SamplerFeedtune || s.Goal != studies.GoalFastest ||
		s.Summarize(leader, "").WaitShare < 1-1/abtest.KnobGain && s.Lost(leader) < 1-1/abtest.KnobGain {
		return nil
	}
	if depth := t.nextReadAhead(leader); depth > 0 { // it stands in for workers, so it comes before those are counted
		return t.beginTest(probe.ReadAheadFiles, depth, leader)
	}
	for _, knob := range s.Space { // threads stand in for workers, so they come before those are counted
		if knob.Name == probe.FetchThreads && t.followsModel() && t.askedValue(knob) != nil &&
			s.TestOf(knob.Name) == nil {
			return t.beginTest(knob.Name, t.askedValue(knob), leader)
		}
	}
	return t.beginDiagnosedTest()
}

// nextReadAhead returns the depth to try for slow files, or 0. It grows while the fetcher uses all that it has.
func (t *Tuner) nextReadAhead(leader probe.Config) int {
	const growth = 4
	s, traits := t.study, probe.TraitsOf(probe.ReadAheadFiles)
	present, allowed := leader.Int(traits.Name), probe.Values{traits.Extra.On, probe.UsualReadAheadFiles, traits.Max}
	if i := slices.IndexFunc(s.Space, func(k studies.Knob) bool { return k.Name == traits.Name }); i >= 0 {
		allowed = s.Space[i].Values
	}
	next := 0
	for _, value := range allowed {
		if depth := value.(int); depth > present && (next == 0 || depth <= max(traits.Extra.On.(int), growth*present)) {
			next = depth
		}
	}
	isCalledFor := s.AnyTrial(func(trial studies.Trial) bool {
		return present == 0 && trial.Symptoms.SlowFiles || trial.Config.Same(leader) && trial.Symptoms.AtMostDepth
	})
	if !isCalledFor || slices.ContainsFunc(s.Extra.Tests, func(test studies.ABTest) bool {
		return test.With.Int(traits.Name) >= next
	}) {
		return 0
	}
	return next
}

// nextForAskedTest begins the test of a knob of the space that the supply model does not know, or returns nil.
func (t *Tuner) nextForAskedTest() probe.Config {
	s, leader := t.study, t.leader()
	for _, knob := range s.Space {
		if leader == nil || leader.IsIdle(knob.Name) || s.TestOf(knob.Name) != nil {
			continue
		}
		// Pinned memory shortens the step, and the others only the wait for it.
		if on := t.askedValue(knob); on != nil && (knob.Name == probe.PinMemory || s.Lost(leader) > probe.FedShare) {
			return t.beginTest(knob.Name, on, leader)
		}
	}
	return nil
}

// askedValue returns the value at which such a knob does the most, if the space has that and the job's own, or nil.
func (t *Tuner) askedValue(knob studies.Knob) any {
	own, extra := t.study.Defaults[knob.Name], probe.TraitsOf(knob.Name).Extra
	others := slices.DeleteFunc(slices.Clone(knob.Values), func(value any) bool { return value == own })
	switch {
	case extra == nil && knob.Name != probe.PinMemory || len(others) == 0 || len(others) == len(knob.Values):
		return nil
	case extra != nil && slices.Contains(others, extra.On):
		return extra.On
	}
	return others[len(others)-1]
}

// beginDiagnosedTest is for a knob of which the fastest probe with workers shows the symptoms.
func (t *Tuner) beginDiagnosedTest() probe.Config {
	s := t.study
	trials := slices.DeleteFunc(slices.Clone(s.Trials), func(trial studies.Trial) bool {
		return !trial.Usable() || trial.Troubled() || trial.Config.Int(probe.Workers) == 0 || !s.HasKept(trial.Config)
	})
	if len(trials) == 0 {
		return nil
	}
	best := slices.MaxFunc(trials, func(a, b studies.Trial) int { return cmp.Compare(a.Rate, b.Rate) })
	symptoms, workers := best.Symptoms, best.Config.Int(probe.Workers)
	symptoms.Tensors = best.BatchTensors
	symptoms.Computes = probe.Computes(
		best.Cores, min(s.Host.Cores, float64(workers*max(1, s.Ranks))), best.Rate/max(1, best.BatchSamples))
	for _, knob := range probe.ExtraKnobs() {
		_, isInSpace := s.Defaults[knob.Name]
		if knob.Searched != probe.WhenDiagnosed || isInSpace || s.TestOf(knob.Name) != nil ||
			!slices.Contains(symptoms.Offers, knob.Name) || !knob.Extra.IsShownBy(symptoms) {
			continue
		}
		without := best.Config
		if cores := s.Host.Share(s.Ranks).WholeCores(); knob.Name == probe.WorkerThreads && workers < cores {
			without = t.withWorkers(without, cores) // until the cores are full, a worker's own threads may help it
		}
		if s.Evidence().FaultAgainst(without.With(knob.Name, knob.Extra.On)) == nil {
			t.beginTest(knob.Name, knob.Extra.On, without)
			s.TestOf(knob.Name).Rival = s.Summarize(best.Config, "").Rate
			return t.advanceTest()
		}
	}
	return nil
}

func (t *Tuner) withWorkers(config probe.Config, workers int) probe.Config {
	wanted := probe.Config{probe.Workers: min(float64(workers), t.study.MostWorkers())}
	return config.With(probe.Workers, t.grid.Nearest(wanted, config)[probe.Workers])
}

func (t *Tuner) beginTest(knob string, value any, without probe.Config) probe.Config {
	test := studies.ABTest{Knob: knob, Without: without, With: without.With(knob, value)}
	t.study.Extra.Tests = append(t.study.Extra.Tests, test)
	return test.With
}

// advanceTest returns the settings that the latest test wants probed, or nil once it has ended.
func (t *Tuner) advanceTest() probe.Config {
	s, n := t.study, len(t.study.Extra.Tests)
	if n == 0 || s.Extra.Tests[n-1].HasEnded {
		return nil
	}
	test := &s.Extra.Tests[n-1]
	hasFailed := func(config probe.Config) bool {
		return s.AnyTrial(func(trial studies.Trial) bool {
			return trial.Config.Same(config) && !trial.Repeated && (trial.Rate == 0 || trial.Troubled())
		})
	}
	with, without := s.ProbesOf(test.With, ""), s.ProbesOf(test.Without, "")
	verdict, least := abtest.Drop, abtest.KnobGain
	if _, isInSpace := s.Defaults[test.Knob]; isInSpace {
		least = abtest.LikelyGain
	}
	switch {
	case hasFailed(test.With):
	case with == nil:
		return test.With
	case hasFailed(test.Without):
		verdict = abtest.Keep
	case without == nil:
		return test.Without
	default:
		isLast := min(len(with), len(without)) >= usualRepeats
		verdict = abtest.Compare(abtest.OfAny(without), abtest.OfAny(with)).Decide(least, isLast)
	}
	switch {
	case verdict == abtest.Open && len(without) < len(with):
		return test.Without
	case verdict == abtest.Open:
		return test.With
	case verdict == abtest.Drop && with != nil && without != nil && t.widen(test):
		return t.advanceTest()
	}
	test.HasEnded = true
	test.IsKept = verdict == abtest.Keep && abtest.LikelyGain*s.Summarize(test.With, "").Rate > test.Rival
	return nil
}

// widen doubles the workers of a test whose knob saved CPU time and yet gained nothing: they were too few to use it.
func (t *Tuner) widen(test *studies.ABTest) bool {
	s, workers := t.study, test.With.Int(probe.Workers)
	with := t.withWorkers(test.With, 2*workers)
	saves := abtest.KnobGain*abtest.KnobGain*s.Observe(test.With).CPU < s.Observe(test.Without).CPU
	if !saves || test.IsWidened || with.Int(probe.Workers) <= workers || s.Evidence().FaultAgainst(with) != nil {
		return false
	}
	test.IsWidened, test.With, test.Without = true, with, t.withWorkers(test.Without, 2*workers)
	return true
}
