package tuner

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/tuner/internal/search"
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

// audit probes one worker, even outside the space, if that is needed to judge a trial.
func (t *Tuner) audit() (*step, error) {
	trials := t.study.Trials
	i := slices.IndexFunc(trials, func(other Trial) bool {
		if !other.suspect() {
			return false
		}
		_, enough := withOneWorker(trials, other)
		return !enough
	})
	if i < 0 || t.left() <= 0 {
		return nil, nil
	}
	config := maps.Clone(trials[i].Config)
	config[probe.Workers] = 1
	needed := seconds(1.2 * float64(trials[i].Config.Int(probe.Workers)*trials[i].Fingerprints.Samples) / trials[i].Rate)
	window := max(search.Window, min(needed, t.options.Budget/20))
	return t.propose(Trial{Config: config, Phase: PhaseAudit}, probe.Plan{MinWindow: window, MaxWindow: window, Limit: t.left() / 3})
}

// mostUsefulWorkers returns the number of shards where that caps the workers in the space, or else 0.
func mostUsefulWorkers(space Space, trials []Trial) int {
	shards := shardsOf(trials)
	if i := space.find(probe.Workers); i >= 0 && shards > 0 {
		values := space[i].Values
		isOver := func(value any) bool { n, _ := value.(int); return n > shards }
		if slices.ContainsFunc(values, isOver) && slices.ContainsFunc(values, func(value any) bool { return !isOver(value) }) {
			return shards
		}
	}
	return 0
}

// mostWorkers returns how many workers the shards, or the samples that they repeated, leave work for.
func (s *Study) mostWorkers() float64 {
	most := float64(cmp.Or(mostUsefulWorkers(s.Space, s.Trials), math.MaxInt32))
	for _, trial := range ruledOut(s.Trials) {
		if workers := float64(trial.Config.Int(probe.Workers)); trial.trouble() == DuplicateSamples {
			most = min(most, workers-1, max(1, math.Ceil(1.3*workers*trial.Fingerprints.DistinctShare())))
		}
	}
	return most
}

// shardsOf returns the fewest shards that a loader has reported, or 0.
func shardsOf(trials []Trial) (shards int) {
	for _, trial := range trials {
		if trial.Shards > 0 && (shards == 0 || trial.Shards < shards) {
			shards = trial.Shards
		}
	}
	return shards
}

// markWrong judges every trial anew, since a later one can clear or condemn an earlier one.
func (s *Study) markWrong() {
	most := mostUsefulWorkers(s.Space, s.Trials)
	for i := range s.Trials {
		trial := &s.Trials[i]
		switch fault := s.faultAgainst(trial.Config); {
		case duplicates(s.Trials, *trial):
			trial.Wrong = DuplicateSamples
		case most > 0 && trial.Config.Int(probe.Workers) > most:
			trial.Wrong = TooFewShards
		case fault != nil:
			trial.Wrong = fault.code
		default:
			trial.Wrong = ""
		}
	}
}

func (s *Study) warnOfWrongSettings(list *warningList) {
	const remedy = "Give each worker its own share, by torch.utils.data.get_worker_info(), and tune again"
	for _, trial := range s.Trials {
		if trial.Wrong == DuplicateSamples {
			list.add(DuplicateSamples, "with %s only %d of the first %d samples were distinct: the workers repeat each other, which looks like speed. "+
				"No such configuration is the answer. %s", trial.Config, trial.Fingerprints.Distinct, trial.Fingerprints.Samples, remedy)
		}
	}
	isBlind := slices.ContainsFunc(s.Trials, func(t Trial) bool { return t.Fingerprints.Unsharded })
	if isBlind && s.Best != nil && s.Best.Config.Int(probe.Workers) > 1 {
		list.add(UnshardedStream, "the IterableDataset never calls get_worker_info(), so each worker reads all of it. "+
			"That is right only if its samples are random. Otherwise: %s", remedy)
	}
	shards := shardsOf(s.Trials)
	if i := s.Space.find(probe.Workers); i >= 0 && shards > 0 && slices.ContainsFunc(s.Space[i].Values, func(v any) bool { n, _ := v.(int); return n > shards }) {
		capped := "so no more were searched"
		if mostUsefulWorkers(s.Space, s.Trials) == 0 {
			capped = "and every count that was given is larger"
		}
		list.add(TooFewShards, "the dataset has work for %d workers, one for each of a rank's shards after any shuffle(), %s. "+
			"To use more, split it into more shards", shards, capped)
	}
}
