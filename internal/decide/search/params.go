package search

import (
	"math"

	"github.com/c-bata/goptuna"

	"github.com/feedtune/feedtune/probe"
)

// distribution encodes a knob as an index. goptuna never draws the upper bound
// of its integer distribution, and does draw that of this one.
func distribution(knob Knob) goptuna.DiscreteUniformDistribution {
	return goptuna.DiscreteUniformDistribution{High: float64(len(knob.Values) - 1), Q: 1}
}

// SetParams stores a configuration as a trial's parameters, unless it lies outside the space.
func (g *Grid) SetParams(trial goptuna.Trial, config probe.Config) error {
	p := g.locate(config)
	if !g.inside(p) {
		return nil
	}
	for i, knob := range g.space {
		if err := trial.Study.Storage.SetTrialParam(trial.ID, knob.Name, float64(p[i]),
			distribution(knob)); err != nil {
			return err
		}
	}
	return nil
}

// suggestPoint is Sampler.Suggest for a point that is already chosen.
func (g *Grid) suggestPoint(trial goptuna.Trial, p point) (probe.Config, error) {
	config := g.config(p)
	return config, g.SetParams(trial, config)
}

// draw has the sampler of a trial's study choose each knob.
func (g *Grid) draw(trial goptuna.Trial) (probe.Config, error) {
	p := make(point, len(g.space))
	for i, knob := range g.space {
		d := distribution(knob)
		if d.High == 0 {
			continue
		}
		index, err := trial.SuggestDiscreteFloat(knob.Name, d.Low, d.High, d.Q)
		if err != nil {
			return nil, err
		}
		p[i] = int(math.Round(index))
	}
	return g.config(g.canonical(p)), nil
}
