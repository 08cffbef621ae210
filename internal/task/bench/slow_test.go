//go:build slow

package bench

import "testing"

func TestHonestyOnAWholeSpaceAndUnderAnyNoise(t *testing.T) {
	for _, noise := range []float64{0.02, 0.2} {
		if claimed, covered := honesty(t, flat(t, noise), 1000); claimed > 0.05 || covered < 0.93 {
			t.Error("want at most 5% and about 95%")
		}
	}
	if claimed, covered := honesty(t, one(t, "flat-4"), 1000); claimed > 0.05 || covered < 0.93 {
		t.Error("want at most 5% and about 95%")
	}
}
