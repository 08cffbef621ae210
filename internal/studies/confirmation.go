package studies

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/feedtune/feedtune/internal/base/stats"
	"github.com/feedtune/feedtune/internal/decide/abtest"
	"github.com/feedtune/feedtune/internal/decide/search"
	"github.com/feedtune/feedtune/internal/decide/supply"
	"github.com/feedtune/feedtune/probe"
)

// LeastRepeats is the fewest fresh probes that give an interval.
const LeastRepeats = 2

// A Confirmation is the probes from which the reported figures come. Its Winner is nil until the search has ended.
type Confirmation struct {
	study  *Study
	Winner probe.Config
	// Repeats is how many fresh probes each of the two is to get.
	Repeats          int
	OfWinner, OfBase []probe.Measurement
	// IsAlone says that there is no baseline to compare with.
	IsAlone bool
	// IsPooled says that every whole probe of the two counts, and not only the fresh ones.
	IsPooled bool
}

// Confirmation returns it as it stands. A winner that fails or does not fit is given up, and the next starts afresh.
func (s *Study) Confirmation() Confirmation {
	c := Confirmation{study: s}
	for _, trial := range SinceReopening(s.Trials) {
		if c.Winner == nil && trial.Phase == PhaseConfirm {
			c.Winner, c.Repeats = trial.Config, 0
		}
		c.Repeats = max(c.Repeats, trial.Repeats)
		if trial.RulesOut() && trial.Config.Same(c.Winner) {
			c.Winner = nil
		}
	}
	if winner := s.Stages.Winner; winner != nil && !s.IsRuledOut(winner) {
		c.Winner, c.IsPooled, c.OfWinner, c.OfBase = winner, true, s.WholeProbes(winner), s.OwnProbes()
	} else if c.Winner != nil {
		c.OfWinner, c.OfBase = s.ProbesOf(c.Winner, PhaseConfirm), s.ProbesOf(s.Defaults, PhaseConfirm)
	}
	c.IsAlone = !s.ComparesWith(c.Winner)
	return c
}

// SinceReopening returns the trials after the one that has reopened the search, or all.
func SinceReopening(trials []Trial) []Trial {
	return trials[slices.IndexFunc(trials, func(trial Trial) bool { return trial.Reopens })+1:]
}

// Next returns the configuration to probe in the order ABBA, and how many fresh probes are to go.
func (c Confirmation) Next() (probe.Config, int) {
	s := c.study
	winners, bases := len(s.ProbesOf(c.Winner, PhaseConfirm)), len(s.ProbesOf(s.Defaults, PhaseConfirm))
	if c.IsAlone {
		return c.Winner, max(0, c.Repeats-winners)
	}
	toGo := max(0, c.Repeats-winners) + max(0, c.Repeats-bases)
	if winners < bases || winners == bases && winners%2 == 0 {
		return c.Winner, toGo
	}
	return s.Defaults, toGo
}

// HasIntervals reports whether there is enough for them.
func (c Confirmation) HasIntervals() bool {
	least := LeastRepeats
	if c.IsPooled {
		least = 1
	}
	return len(c.OfWinner) >= least && (c.IsAlone || len(c.OfBase) >= least)
}

// Phase is that of the trials behind the reported figures, or "" for all.
func (c Confirmation) Phase() string {
	if c.HasIntervals() && !c.IsPooled {
		return PhaseConfirm
	}
	return ""
}

// Arms returns the evidence on both, once it HasIntervals.
func (c Confirmation) Arms() (base, winner abtest.Arm) {
	of := abtest.OfRepeats
	if c.IsPooled {
		of = abtest.OfAny
	}
	if winner = of(c.OfWinner); c.IsPooled && !c.study.Observe(c.Winner).IsFed() {
		winner = winner.WithLeastError(abtest.Noise / math.Sqrt(float64(len(c.OfWinner))))
	}
	if c.IsAlone {
		return winner, winner
	}
	base = of(c.OfBase)
	isCrowded := func(m probe.Measurement) bool { return m.Cores > supply.FullCores*c.study.Host.Cores }
	if c.IsPooled && !c.study.hidesStep() && !slices.ContainsFunc(slices.Concat(c.OfWinner, c.OfBase), isCrowded) {
		return abtest.ShareStep(base, winner)
	}
	return base, winner
}

// MayBeLucky reports whether a pooled winner was picked for a rate that its workers set, and has no fresh probe yet.
func (c Confirmation) MayBeLucky() bool {
	return c.study.ProbesOf(c.Winner, PhaseConfirm) == nil && !c.study.Observe(c.Winner).IsFed()
}

// Gain returns the winner's rate over the baseline's, once it HasIntervals.
func (c Confirmation) Gain() abtest.Gain { return abtest.Compare(c.Arms()) }

// Answer goes back to the baseline once all the repeats show no reason to leave it.
func (c Confirmation) Answer() probe.Config {
	s := c.study
	_, toGo := c.Next()
	if toGo > 0 && !s.Finished || !c.HasIntervals() || c.IsAlone || !s.BaselineAllowed() || s.Goal == GoalCheapest {
		return c.Winner
	}
	gain := c.Gain()
	if gain.Low > 1 || gain.Ratio >= abtest.LikelyGain || s.isSmaller(c.Winner) && gain.Ratio >= 1-supply.Indifference {
		return c.Winner
	}
	return s.Space.Grid(s.Defaults).Nearest(s.Defaults, nil) // its idle knobs may lie outside the space
}

// summaryOf returns the reported figures of the baseline or of the answer, or nil.
func (c Confirmation) summaryOf(config probe.Config) *probe.Summary {
	s := c.study
	summary := cmp.Or(s.Summarize(config, c.Phase()), s.Summarize(config, ""))
	var arm abtest.Arm
	switch {
	case summary == nil:
		return nil
	case s.Stages.Fed && s.HasSlowSteps():
		arm = abtest.OfAny(s.OwnProbes())
	case !c.IsPooled || !c.HasIntervals() || c.IsAlone && !config.Same(c.Winner):
		return summary
	case config.Same(c.Winner):
		_, arm = c.Arms()
	default:
		arm, _ = c.Arms()
	}
	rate := arm.Rate()
	summary.EpochSeconds *= summary.Rate / rate.Ratio
	summary.Rate, summary.Low, summary.High = rate.Ratio, rate.Low, rate.High
	return summary
}

func (s *Study) isSmaller(config probe.Config) bool {
	return search.Footprint(config, s.Defaults) < search.Footprint(s.Defaults, s.Defaults)
}

// IsAsFastAndSmaller reports whether fresh probes showed the answer to keep up with the baseline, or under
// GoalCheapest to keep the step busy, with less CPU or memory.
func (s *Study) IsAsFastAndSmaller() bool {
	if s.Gain == nil || !s.isSmaller(s.Best.Config) {
		return false
	}
	return s.Gain.Ratio >= 1-supply.Indifference || s.Goal == GoalCheapest && 1-s.Best.WaitShare >= supply.BusyStep
}

// RepeatsToTell returns how often probes that spread as these do must be repeated, for intervals well within
// WidestShown.
func (c Confirmation) RepeatsToTell(most int) (repeats int) {
	variance := 0.0
	for _, probes := range [][]probe.Measurement{c.OfWinner, c.OfBase} {
		if len(probes) >= LeastRepeats {
			variance += stat.Variance(probe.LogRates(probes), nil)
		}
	}
	for repeats = LeastRepeats + 1; repeats < most; repeats++ {
		n := float64(repeats)
		if stats.Critical(1-stats.Confidence, n-1)*math.Sqrt(variance/n) <= math.Log(WidestShown)/3 {
			break
		}
	}
	return repeats
}
