package tuner

import (
	"math"
	"time"

	"github.com/feedtune/feedtune/probe"
)

const (
	// fedWatch is for how long a step must be seen to be fed. The verdict is due within fedDue of the first batch.
	fedWatch, fedDue = 4 * time.Second, 18 * time.Second
	// crowdedShare is by how much the step may be faster alone, where the workers take its cores.
	crowdedShare = 0.1
	// A job that loses more than this to taking its batches in is worth a search, however ready they lie.
	mostLostWhenFed = 0.15
)

// A Fed is the answer for a job whose own settings keep its step fed.
type Fed struct {
	// WaitShare is the part of its time that the job loses to its loader.
	WaitShare float64 `json:"wait_share"`
	// EnoughWorkers would feed it too, going by the loader's own rate. It is 0 unless that is clearly fewer than it has.
	EnoughWorkers int `json:"enough_workers,omitempty"`
}

// lostShare is the part of the baseline's time that no step takes.
func (s *Study) lostShare() float64 {
	own := s.ownProbes()
	base := probe.Summarize(s.Defaults, own)
	if s.hidesStep(own[0]) {
		return max(0, 1-s.stepSeconds(own[0])*base.Rate)
	}
	return base.WaitShare
}

func (t *Tuner) seemsFed() bool {
	s, own := t.study, t.study.ownProbes()
	if !t.hasStages() || s.Finished || len(own) == 0 || len(own) < len(s.Trials) || !s.BaselineAllowed() {
		return false
	}
	lost := s.lostShare()
	if !s.hidesStep(own[0]) && lost < mostLostWhenFed {
		lost = s.starvedShare(s.Defaults)
	}
	if persistent := s.Space.find(probe.PersistentWorkers); own[0].Steps != nil && (persistent < 0 || s.Defaults[probe.PersistentWorkers] == true) {
		lost = min(lost, own[0].Steps.SteadyWaitShare()) // nothing would shorten the wait at each epoch's start
	}
	return lost < probe.FedShare && s.stepSeconds(own[0])*own[0].Rate > 1-crowdedShare-own[0].WaitShare
}

// watchIfFed makes sure of a baseline that seems fed, and then asks what its loader could supply.
func (t *Tuner) watchIfFed(*step) (*step, error) {
	if !t.seemsFed() || len(t.study.stages.Supplies) > 0 {
		return nil, nil
	}
	s, base := t.study, t.study.ownProbes()[0]
	window := min(fedWatch, t.options.Budget/4)
	if base.Steps == nil && len(s.Trials) < 3 && t.left() > window {
		plan := probe.Plan{MinWindow: window / 2, MaxWindow: window / 2, Thorough: true, Limit: min(t.left(), 2*window)}
		return t.propose(Trial{Config: s.Defaults, Phase: PhaseBaseline}, plan)
	}
	limit := min(t.untilFedIsDue()/2, fedWatch)
	if s.Defaults.Int(probe.Workers) < 3 || limit.Seconds() < 3*base.FirstBatchSeconds {
		return nil, nil
	}
	return t.supplyStep(s.Defaults, probe.Plan{MinWindow: limit / 3, MaxWindow: limit / 3, Limit: limit}), nil
}

func (t *Tuner) untilFedIsDue() time.Duration {
	return min(t.left(), fedDue-(t.options.Budget-t.setAside-t.left()))
}

func (t *Tuner) endIfFed(*step) (*step, error) {
	if !t.seemsFed() {
		return nil, nil
	}
	t.study.stages.Fed = true
	if err := t.storeStages(); err != nil {
		return nil, err
	}
	return nil, t.finish()
}

func (s *Study) fed() *Fed {
	if !s.stages.Fed {
		return nil
	}
	base, workers := s.ownProbes()[0], s.Defaults.Int(probe.Workers)
	fed, enough := &Fed{WaitShare: s.lostShare()}, math.Inf(1)
	if base.Steps != nil { // the first batch took one worker this long, with its start
		enough = base.FirstBatchSeconds / (s.stepSeconds(base) * base.Steps.BatchSamples)
	}
	for _, supply := range s.stages.Supplies {
		enough = min(enough, float64(workers)/(supply.Rate*s.stepSeconds(base)))
	}
	if enough = math.Ceil(adviceMargin * enough); enough <= float64(workers-2) {
		fed.EnoughWorkers = max(1, int(enough))
	}
	return fed
}

// adviceMargin is wider than feedMargin, since the advice has not met the step.
const adviceMargin = 1.3
