package online

import (
	"testing"

	"github.com/feedtune/feedtune/internal/testing/simulate"
)

// The cores are full, and the knob that it tries does nothing.
func TestTheCachesGainIsSavedTimeAndNoKnobsGain(t *testing.T) {
	own := SettingsOf(cores, 2)
	for at := 1.0; at < 12; at++ {
		tuned := *jobOf(simulate.Job{Step: 0.01, Load: simulate.Constant(0.4), CPU: 1, Jitter: 0.05})
		plain := tuned
		tuned.cachedAt = at
		saved := plain.run(own, nil, 2000, 1) - tuned.run(own, &Bounds{Offers: allAdded, Tensors: 500}, 2000, 1)
		claimed, _ := tuned.control.History.Saved()
		if claimed > 1.05*saved || claimed < 0.7*saved || tuned.control.Good != own {
			t.Errorf("from %.0f s on: it claims %.0f s of %.0f, after %+v", at, claimed, saved, tuned.changes)
		}
	}
}
