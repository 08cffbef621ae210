package studies

import (
	"cmp"
	"math"
	"slices"

	"github.com/feedtune/feedtune/internal/decide/equivalence"
	"github.com/feedtune/feedtune/probe"
)

// suspect reports whether several workers delivered enough repeats to ask why.
func (t Trial) suspect() bool {
	f := t.Fingerprints
	return f.Samples-f.Distinct >= 3 && f.DistinctShare() < 0.9 && t.Config.Int(probe.Workers) > 1
}

// withOneWorker returns the most fingerprints that one worker gave, and whether
// they can judge a trial. Repeats only become likelier with more samples.
func withOneWorker(trials []Trial, trial Trial) (reference probe.Fingerprints, enough bool) {
	for _, t := range trials {
		if t.Config.Int(probe.Workers) <= 1 && t.Fingerprints.Samples > reference.Samples {
			reference = t.Fingerprints
		}
		enough = enough || t.Phase == PhaseAudit
	}
	repeatsAnyway := reference.Samples > 0 && reference.DistinctShare() <= 0.5
	return reference, enough || repeatsAnyway || reference.Samples >= trial.Fingerprints.Samples
}

// duplicates reports whether a trial's workers repeated each other's samples, or may
// have until an audit clears them. Data that repeats with one worker too is not at fault.
func duplicates(trials []Trial, trial Trial) bool {
	if !trial.suspect() {
		return false
	}
	reference, enough := withOneWorker(trials, trial)
	if !enough || reference.Samples == 0 {
		return true
	}
	usual := reference.DistinctShare()
	noise := math.Sqrt(usual * (1 - usual) / float64(trial.Fingerprints.Samples))
	return usual > 0.5 && trial.Fingerprints.DistinctShare() < 0.9*usual-3*noise
}

// NeedsAudit returns a trial that cannot be judged until one worker has been probed, or nil.
func (s *Study) NeedsAudit() *Trial {
	for _, trial := range s.Trials {
		if _, enough := withOneWorker(s.Trials, trial); trial.suspect() && !enough {
			return &trial
		}
	}
	return nil
}

// MostUsefulWorkers returns the number of shards where that caps the workers in the space, or else 0.
func (s *Study) MostUsefulWorkers() int {
	if shards := s.Shards(); shards > 0 {
		values := s.Space.ValuesOf(probe.Workers)
		isOver := func(value any) bool { n, _ := value.(int); return n > shards }
		if slices.ContainsFunc(values, isOver) && slices.ContainsFunc(values, func(value any) bool {
			return !isOver(value)
		}) {
			return shards
		}
	}
	return 0
}

// MostWorkers returns how many workers the shards, or the samples that they repeated, leave work for.
func (s *Study) MostWorkers() float64 {
	most := float64(cmp.Or(s.MostUsefulWorkers(), math.MaxInt32))
	for _, trial := range s.RuledOut() {
		if workers := float64(trial.Config.Int(probe.Workers)); trial.Trouble() == equivalence.DuplicateSamples {
			most = min(most, workers-1, max(1, math.Ceil(1.3*workers*trial.Fingerprints.DistinctShare())))
		}
	}
	return most
}

// Shards returns the fewest shards that a loader has reported, or 0.
func (s *Study) Shards() (shards int) {
	for _, trial := range s.Trials {
		if trial.Shards > 0 && (shards == 0 || trial.Shards < shards) {
			shards = trial.Shards
		}
	}
	return shards
}

// MarkWrong judges every trial anew, since a later one can clear or condemn an earlier one.
func (s *Study) MarkWrong() {
	most, evidence := s.MostUsefulWorkers(), s.Evidence()
	for i := range s.Trials {
		trial := &s.Trials[i]
		switch fault := evidence.FaultAgainst(trial.Config); {
		case duplicates(s.Trials, *trial):
			trial.Wrong = equivalence.DuplicateSamples
		case most > 0 && trial.Config.Int(probe.Workers) > most:
			trial.Wrong = equivalence.TooFewShards
		case fault != nil:
			trial.Wrong = fault.Code
		default:
			trial.Wrong = ""
		}
	}
}
