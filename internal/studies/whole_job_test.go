package studies

import (
	"math"
	"testing"

	"github.com/feedtune/feedtune/internal/decide/abtest"
)

func TestTheWholeJobGainsOnlyOnTheTimeThatChanges(t *testing.T) {
	job := JobOf([]Part{{Seconds: 0.6, Gain: &abtest.Gain{Ratio: 3, Low: 2, High: 6}}, {Seconds: 0.4}})
	for i, pair := range [][2]float64{
		{job.BaselineRate, 1}, {job.Rate, 1 / 0.6}, {job.Gain.Ratio, 1 / 0.6}, {job.Gain.Low, 1 / 0.7},
		{job.Gain.High, 2},
	} {
		if math.Abs(pair[0]-pair[1]) > 1e-9 {
			t.Errorf("figure %d is %v, and not %v", i, pair[0], pair[1])
		}
	}
}
