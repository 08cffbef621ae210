package gp

import (
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/mat"
)

var (
	axes = []Axis{{Positions: []float64{0, 1, 2, 3, 4, 5}}, {Positions: []float64{0, 1, 2, 3, 4, 5}}, {
		Positions: make([]float64, 2), Unordered: true,
	}}
	params = Params{
		Effects: []float64{0.3, 0.3, 0.3}, Lengths: []float64{2, 2, 2}, Interaction: 1, Own: 0.02, Noise: 0.05,
	}
)

func observe(count int, noise float64, truth func([]int) float64) []Site {
	rng := rand.New(rand.NewPCG(1, 2))
	var sites []Site
	for _, n := range rng.Perm(72)[:count] {
		site := Site{Point: point(n%6, n/6%6, n/36)}
		for range 1 + rng.IntN(3) {
			site.Values = append(site.Values, truth(site.Indexes)+noise*rng.NormFloat64())
			site.Variances = append(site.Variances, 0.0001*rng.Float64())
		}
		sites = append(sites, site)
	}
	return sites
}

func point(indexes ...int) Point {
	return Point{indexes, []float64{0.01 * float64(indexes[0]), 0.02 * float64(indexes[2])}}
}

func hill(p []int) float64 { return -0.05*math.Pow(float64(p[0]-3), 2) + 0.2*float64(p[2]) }

func TestThePosteriorIsTheTextbookOne(t *testing.T) {
	sites := observe(12, 0.05, hill)
	model := Condition(axes, sites, params)
	var points []Point
	var values, noises []float64
	for _, site := range sites {
		for i, value := range site.Values {
			points, values = append(points, site.Point), append(values, value)
			noises = append(noises, params.Noise*params.Noise+site.Variances[i])
		}
	}
	n, target := len(points), point(2, 4, 1)
	covariance, cross := mat.NewDense(n, n, nil), mat.NewVecDense(n, nil)
	for i, p := range points {
		for j, q := range points {
			covariance.Set(i, j, model.kernel(p, q))
		}
		covariance.Set(i, i, covariance.At(i, i)+noises[i])
		cross.SetVec(i, model.kernel(p, target))
	}
	var inverse mat.Dense
	if err := inverse.Inverse(covariance); err != nil {
		t.Fatal(err)
	}
	y := mat.NewVecDense(n, values)
	logDet, _ := mat.LogDet(covariance)
	got := model.Predict(target)
	for name, pair := range map[string][2]float64{
		"mean":     {got.Mean, mat.Inner(cross, &inverse, y)},
		"variance": {got.Variance, model.kernel(target, target) - mat.Inner(cross, &inverse, cross)},
		"evidence": {model.LogEvidence, -(mat.Inner(y, &inverse, y) + logDet) / 2},
	} {
		if !(math.Abs(pair[0]-pair[1]) < 1e-5) {
			t.Errorf("the %s is %v, want %v", name, pair[0], pair[1])
		}
	}
}

func TestFitLearnsTheNoiseAndWhichAxisIsIdle(t *testing.T) {
	spread := Params{Effects: []float64{1, 1, 1}, Lengths: []float64{0.5, 0.5, 0.5}, Interaction: 1, Own: 1, Noise: 1}
	for _, noise := range []float64{0.02, 0.1} {
		model := Fit(axes, observe(50, noise, hill), Prior{params, spread})
		if ratio := model.Noise / noise; ratio < 0.7 || ratio > 1.4 || model.Effects[1] > model.Effects[0]/2 {
			t.Errorf("with noise %v it fitted %+v", noise, model.Params)
		}
	}
}
