package stats

import (
	"bytes"
	"encoding/json"
	"math"
	"math/rand/v2"
	"os/exec"
	"testing"

	"github.com/feedtune/feedtune/internal/testing/testenv"
)

func TestTheIntervalsAreSciPys(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	var cases [][2][]float64
	for range 50 {
		var pair [2][]float64
		for i := range pair {
			spread := math.Exp(rng.NormFloat64() - 3)
			for range 2 + rng.IntN(8) {
				pair[i] = append(pair[i], 7+spread*rng.NormFloat64())
			}
		}
		cases = append(cases, pair)
	}
	input, _ := json.Marshal(cases)
	scipy := exec.CommandContext(t.Context(), testenv.Python(t), "testdata/intervals.py")
	scipy.Stdin = bytes.NewReader(input)
	output, err := scipy.Output()
	var want [][4]float64
	if err != nil || json.Unmarshal(output, &want) != nil || len(want) != len(cases) {
		t.Fatalf("SciPy gave %s, %v", output, err)
	}
	for i, pair := range cases {
		mean, difference := MeanInterval(pair[0]), DifferenceInterval(pair[0], pair[1])
		for j, got := range []float64{mean.Low, mean.High, difference.Low, difference.High} {
			if !(math.Abs(got-want[i][j]) < 1e-8) {
				t.Errorf("case %d, bound %d: got %v, SciPy has %v", i, j, got, want[i][j])
			}
		}
	}
}

func TestTooLittleOrEqualDataGivesNoFalseCertainty(t *testing.T) {
	if one := MeanInterval([]float64{1}); !math.IsInf(one.High, 1) {
		t.Errorf("one value gave %v", one)
	}
	if equal := DifferenceInterval([]float64{2, 2}, []float64{2, 2}); equal != (Interval{}) {
		t.Errorf("equal values gave %v", equal)
	}
}
