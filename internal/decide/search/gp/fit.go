package gp

import (
	"math"
	"slices"
)

// A Prior says which Params are plausible: each is log-normal around Center,
// with the standard deviation in Spread.
type Prior struct{ Center, Spread Params }

// Fit returns the posterior under the most probable params. It always starts
// from the prior's center, so that equal sites give an equal model. Its
// LogEvidence includes the prior.
func Fit(axes []Axis, sites []Site, prior Prior) *Model {
	center, spread := prior.Center.flatten(), prior.Spread.flatten()
	products := featureProducts(sites)
	offsets := make([]float64, len(center)) // in units of spread
	evaluate := func() (*Model, float64) {
		values := make([]float64, len(center))
		penalty := 0.0
		for i, offset := range offsets {
			values[i] = center[i] * math.Exp(offset*spread[i])
			penalty += offset * offset / 2
		}
		model := condition(axes, sites, products, unflatten(values))
		return model, model.LogEvidence - penalty
	}
	best, bestScore := evaluate()
	// Coordinate search: the surface is smooth and a coarse optimum predicts as well as a fine one.
	for _, step := range []float64{1, 0.5} {
		for i := range offsets {
			for _, move := range []float64{step, -step} {
				moved := false
				for spread[i] > 0 && math.Abs(offsets[i]+move) <= 4 {
					offsets[i] += move
					model, score := evaluate()
					if score <= bestScore {
						offsets[i] -= move
						break
					}
					best, bestScore, moved = model, score, true
				}
				if moved {
					break
				}
			}
		}
	}
	best.LogEvidence = bestScore
	return best
}

func (p Params) flatten() []float64 {
	return slices.Concat(p.Effects, p.Lengths, []float64{p.Interaction, p.Own, p.Noise})
}

func unflatten(values []float64) Params {
	axes := (len(values) - 3) / 2
	rest := values[2*axes:]
	return Params{
		Effects: values[:axes], Lengths: values[axes : 2*axes], Interaction: rest[0], Own: rest[1], Noise: rest[2],
	}
}
