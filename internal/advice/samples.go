package advice

import (
	"fmt"
	"slices"

	"github.com/feedtune/feedtune/internal/decide/abtest"
	"github.com/feedtune/feedtune/internal/decide/equivalence"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

// fastestAgainst returns the highest rate among the trials that a fault rules out, or 0.
func (s *review) fastestAgainst(f equivalence.Fault) (rate float64) {
	for _, trial := range s.Trials {
		if trial.Usable() && s.evidence.RulesOut(f, trial.Config) {
			rate = max(rate, s.Summarize(trial.Config, "").Rate)
		}
	}
	return rate
}

func (s *review) explainFault(f equivalence.Fault) string {
	text := s.evidence.CausesOf(f.Code) + ". Settings that would change the samples are never the answer. " + f.Fix
	if s.evidence.Has(f, s.Defaults) {
		text = fmt.Sprintf("your own settings (%s) already have this fault: %s. %s", s.Defaults,
			s.evidence.CausesOf(f.Code), f.Fix)
	}
	if s.UnknownClass != "" {
		text = fmt.Sprintf("feedtune does not know the class %s, and changes it only if it passes the check of the "+
			"same training: %s", s.UnknownClass, text)
	}
	if rate := s.fastestAgainst(f); s.Best != nil && rate > abtest.LikelyGain*s.Best.Rate {
		text += fmt.Sprintf(". That would allow about %.0f samples/s, %.1fx the answer's rate", rate, rate/s.Best.Rate)
	}
	return text
}

// warnOfFaults puts those of the user's own settings first.
func (s *review) warnOfFaults(list *warningList) {
	for _, own := range []bool{true, false} {
		for _, f := range s.evidence.Faults() {
			costsGain := s.Best != nil && s.fastestAgainst(f) > abtest.LikelyGain*s.Best.Rate
			isSaid := f.Code == equivalence.UnshardedStream &&
				slices.ContainsFunc(s.Trials, func(t studies.Trial) bool {
					return t.Wrong == equivalence.DuplicateSamples
				})
			if s.evidence.Has(f, s.Defaults) == own && (costsGain || !f.IsQuiet) && !isSaid {
				list.add(f.Code, "%s", s.explainFault(f))
			}
		}
	}
}

func (s *review) warnOfWrongSettings(list *warningList) {
	const remedy = "Give each worker its own share, by torch.utils.data.get_worker_info(), and tune again"
	for _, trial := range s.Trials {
		if trial.Wrong == equivalence.DuplicateSamples {
			list.add(equivalence.DuplicateSamples, "with %s only %d of the first %d samples were distinct: the "+
				"workers repeat each other, which looks like speed. "+
				"No such configuration is the answer. %s", trial.Config, trial.Fingerprints.Distinct,
				trial.Fingerprints.Samples, remedy)
		}
	}
	isBlind := slices.ContainsFunc(s.Trials, func(t studies.Trial) bool { return t.Fingerprints.Unsharded })
	if isBlind && s.Best != nil && s.Best.Config.Int(probe.Workers) > 1 {
		list.add(equivalence.UnshardedStream,
			"the IterableDataset never calls get_worker_info(), so each worker reads all of it. "+
				"That is harmless only if it generates its samples at random. %s", remedy)
	}
	shards := s.Shards()
	if shards > 0 && slices.ContainsFunc(s.Space.ValuesOf(probe.Workers), func(v any) bool {
		n, _ := v.(int)
		return n > shards
	}) {
		capped := "so no more were searched"
		if s.MostUsefulWorkers() == 0 {
			capped = "and every count that was given is larger"
		}
		list.add(equivalence.TooFewShards,
			"the dataset has work for %d workers, one for each of a rank's shards after any shuffle(), %s. "+
				"To use more, split it into more shards", shards, capped)
	}
}
