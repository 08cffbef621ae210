package tuner

import (
	"slices"

	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/tuner/internal/search"
)

// Stragglers that slow a configuration by less than notableSlowdown do not change how a study goes on.
const notableSlowdown = 1.1

func (s *Study) stragglers() search.Stragglers { return s.stragglersIn(s.Trials) }

func (s *Study) stragglersIn(trials []Trial) search.Stragglers {
	var seen []search.Trial
	for _, trial := range trials {
		seen = append(seen, search.Trial{Measurement: trial.Measurement, Config: trial.Config, Usable: trial.usable() && s.hasKept(trial.Config)})
	}
	return search.StragglersOf(seen)
}

// straggles reports whether they slow a configuration that was probed, so that only a long probe tells its rate.
func (s *Study) straggles(config probe.Config) bool {
	return len(probesOf(s.Trials, config, "")) > 0 && s.stragglers().Slowdown(config, s.summarize(config, "").Rate) > notableSlowdown
}

// missedStragglers reports whether the latest trial should reopen the search, which happens once at most.
func (t *Tuner) missedStragglers() bool {
	s := t.study
	first, begun := firstConfirmation(s.Trials)
	if !begun || s.Trials[len(s.Trials)-1].Phase != PhaseConfirm || len(sinceReopening(s.Trials)) < len(s.Trials) {
		return false
	}
	if s.stepwiseWinner() != nil || s.Sampler != SamplerFeedtune || s.Goal != GoalFastest || t.options.MaxRequests > 0 || t.left() < t.options.Budget/2 {
		return false
	}
	searched := s.Trials[:slices.IndexFunc(s.Trials, func(trial Trial) bool { return trial.Phase == PhaseConfirm })]
	rate := s.summarize(first.Config, "").Rate
	return s.stragglers().Slowdown(first.Config, rate) > notableSlowdown*s.stragglersIn(searched).Slowdown(first.Config, rate)
}

func sinceReopening(trials []Trial) []Trial {
	return trials[slices.IndexFunc(trials, func(trial Trial) bool { return trial.Reopens })+1:]
}
