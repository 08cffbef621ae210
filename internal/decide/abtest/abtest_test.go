package abtest

import (
	"math"
	"testing"

	"github.com/feedtune/feedtune/internal/base/stats"
	"github.com/feedtune/feedtune/probe"
)

func probesAt(rates ...float64) (probes []probe.Measurement) {
	for _, rate := range rates {
		probes = append(probes,
			probe.Measurement{Rate: rate, RelativeError: 0.02, Blocks: 8, WindowSeconds: 1, WaitShare: 1})
	}
	return probes
}

func TestRepeatsGiveWelchsInterval(t *testing.T) {
	before, after := probesAt(100, 104, 97), probesAt(150, 170, 141, 166)
	want := stats.DifferenceInterval(probe.LogRates(after), probe.LogRates(before))
	gain := Compare(OfRepeats(before), OfRepeats(after))
	if math.Abs(math.Log(gain.Low)-want.Low) > 1e-9 || math.Abs(math.Log(gain.High)-want.High) > 1e-9 {
		t.Errorf("got %+v, and the logs are %+v", gain, want)
	}
}

func TestOneProbeOfEachDecidesOnlyAClearCase(t *testing.T) {
	for rate, want := range map[float64]Verdict{80: Drop, 99: Drop, 110: Open, 120: Open, 200: Keep} {
		gain := Compare(OfAny(probesAt(100)), OfAny(probesAt(rate)))
		if got := gain.Decide(KnobGain, false); got != want || (gain.Decide(KnobGain, true) == Keep) != (rate > 112) {
			t.Errorf("at %g: got %d for %+v", rate, got, gain)
		}
	}
}
