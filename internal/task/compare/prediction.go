package compare

import (
	"fmt"
	"math"
	"strings"

	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

// RoughPrediction is the code of the warning that whole epochs may take another time than the probes predict.
const RoughPrediction = "rough_prediction"

// mostError is the share by which a prediction without that warning may be off.
const mostError = 0.1

// predict gives a row the time of its first two epochs, and says why if that is in doubt.
func (r *Row) predict() {
	if r.Best == nil || r.EpochSamples == 0 {
		return
	}
	start := r.Best.FactorySeconds + r.Best.FirstBatchSeconds
	r.TwoEpochsSeconds = start + 2*float64(r.EpochSamples)/r.Best.Rate
	noise, restart := r.Best.High/r.Best.Rate-1, start/r.TwoEpochsSeconds
	var reasons []string
	if noise+restart > mostError {
		if noise > mostError/3 {
			reasons = append(reasons,
				"its probes differed too much, which a larger --budget or a quieter machine would fix")
		}
		if restart > mostError/3 {
			reasons = append(reasons,
				fmt.Sprintf("its start takes %.1f s, and the probes cannot tell how much of that each epoch pays "+
					"again; more --samples make that matter less", start))
		}
	}
	if r.Best.Cache == "mixed" {
		reasons = append(reasons,
			"a part of its data came from the page cache, and that part grows as it runs; --cold makes that even")
	}
	if early := r.searchRate(); early > 0 && math.Abs(math.Log(early/r.Best.Rate)) > 2*mostError {
		reasons = append(reasons,
			fmt.Sprintf("the same settings gave %.0f samples/s earlier in the study, so the machine or the library "+
				"changes its pace", early))
	}
	if reasons != nil {
		r.Warnings = append(r.Warnings, probe.Warning{Code: RoughPrediction, Message: fmt.Sprintf(
			"two epochs should take %.1f s, but that may be over %.0f%% off: %s", r.TwoEpochsSeconds, 100*mostError,
			strings.Join(reasons, ", and "))})
	}
}

// searchRate is the answer's rate before its confirmation, or 0 without two probes.
func (r *Row) searchRate() float64 {
	var probes []probe.Measurement
	for _, trial := range r.Trials {
		if trial.Phase != studies.PhaseConfirm && trial.State == studies.Complete && trial.Config.Same(r.Best.Config) {
			probes = append(probes, trial.Measurement)
		}
	}
	if len(probes) < 2 {
		return 0
	}
	return probe.Summarize(r.Best.Config, probes).Rate
}
