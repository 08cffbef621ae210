package search

import (
	"cmp"
	"math"
	"slices"

	"github.com/feedtune/feedtune/internal/decide/abtest"
	"github.com/feedtune/feedtune/internal/decide/search/gp"
	"github.com/feedtune/feedtune/internal/decide/supply"
	"github.com/feedtune/feedtune/probe"
)

const (
	// withinProbe discounts a probe's own variance, part of which the fitted noise holds too.
	withinProbe = 0.75
	// maxSites bounds the time that a choice takes.
	maxSites = 64
)

// A surrogate is the prior, corrected by a Gaussian process on its errors.
// Its value is log(rate) or, for the cheapest goal, the log of the step's busy share.
type surrogate struct {
	*gp.Model
	prior *prior
	cliff *cliff
	// stragglers slow down what the rest predicts for the time between them.
	stragglers supply.Stragglers
}

// A posterior is the surrogate's mean and variance at one point.
type posterior = gp.Prediction

func (m surrogate) at(p point) posterior {
	expected := m.prior.at(p)
	b := m.Predict(m.withCliff(expected.Point))
	b.Mean += expected.mean
	if m.stragglers.PerSample > 0 {
		b.Mean -= math.Log(m.stragglers.SlowdownOf(m.prior.grid.config(p), math.Exp(b.Mean)))
	}
	return b
}

func (m surrogate) withCliff(p gp.Point) gp.Point {
	if m.cliff != nil {
		p.Features = slices.Concat(p.Features, m.cliff.features(m.prior.grid.logKnobs(p.Indexes)))
	}
	return p
}

// sd returns the standard deviation of the difference of two posteriors.
func (m surrogate) sd(a, b posterior) float64 {
	return math.Sqrt(max(1e-12, a.Variance+b.Variance-2*m.Covariance(a, b)))
}

// An observation is a trial on the surrogate's scale.
type observation struct {
	point           point
	value, variance float64
}

func observations(g *Grid, cheapest bool, trials []Trial) []observation {
	var all []observation
	var givenUp []observation
	worst := math.Inf(1)
	for _, trial := range trials {
		p := g.locate(trial.Config)
		if trial.GivenUp {
			const doubt = 0.6 // it may only have been slow to start
			givenUp = append(givenUp, observation{point: p, variance: doubt * doubt})
		}
		if !trial.Usable {
			continue
		}
		o := observation{p, math.Log(trial.Rate), withinProbe * trial.RelativeError * trial.RelativeError}
		if cheapest {
			o.value = math.Log(max(1e-3, 1-trial.WaitShare))
			o.variance *= min(1, 3*trial.WaitShare) // a step that never waits is surely busy
		}
		all, worst = append(all, o), min(worst, o.value)
	}
	if len(all) > 0 {
		// A probe that was given up counts as a poor result, which keeps the search out of its surroundings.
		top := slices.MaxFunc(all, compareValues).value
		for _, o := range givenUp {
			o.value = min(top-0.3, max(worst, top-1))
			all = append(all, o)
		}
	}
	return all
}

func compareValues(a, b observation) int { return cmp.Compare(a.value, b.value) }

func fitSurrogate(g *Grid, all []observation, prior *prior) surrogate {
	slices.SortStableFunc(all, func(a, b observation) int { return compareValues(b, a) })
	top := all[0].value
	var sites []gp.Site
	places := map[int]int{}
	for _, o := range all {
		place, known := places[g.key(o.point)]
		if !known {
			place, places[g.key(o.point)] = len(sites), len(sites)
			sites = append(sites, gp.Site{Point: prior.at(o.point).Point})
		}
		// How bad a bad point is matters little, and must not bend the model where the good ones are.
		blur := 0.15 * max(0, top-o.value-0.2)
		sites[place].Values = append(sites[place].Values, o.value-prior.at(o.point).mean)
		sites[place].Variances = append(sites[place].Variances, o.variance+blur*blur)
	}
	axes, sites, plausible := g.axes(), thinSites(sites), kernelPrior(g, prior.cheapest)
	m := surrogate{Model: gp.Fit(axes, sites, plausible), prior: prior}
	if cliff := findCliff(g, gp.Condition(axes, sites, plausible.Center), sites); cliff != nil {
		stepped := surrogate{prior: prior, cliff: cliff}
		sites = slices.Clone(sites)
		for i := range sites {
			sites[i].Point = stepped.withCliff(sites[i].Point)
		}
		stepped.Model = gp.Fit(axes, sites, plausible)
		if stepped.LogEvidence > m.LogEvidence+cliffEvidence {
			return stepped
		}
	}
	return m
}

// thinSites keeps the better half of maxSites whole, and spreads the rest over the worse sites.
func thinSites(sites []gp.Site) []gp.Site {
	if len(sites) <= maxSites {
		return sites
	}
	const half = maxSites / 2
	kept, rest := slices.Clone(sites[:half]), sites[half:]
	for i := range half {
		kept = append(kept, rest[i*len(rest)/half])
	}
	return kept
}

// kernelPrior is in log(rate), and its lengths in doublings of a knob.
func kernelPrior(g *Grid, cheapest bool) gp.Prior {
	prior := gp.Prior{
		Center: gp.Params{Interaction: 1.5, Own: 0.03, Noise: abtest.Noise},
		Spread: gp.Params{Interaction: 1, Own: 1, Noise: 0.5},
	}
	if cheapest {
		prior.Center.Own, prior.Center.Noise = 0.015, 0.015
	}
	for _, knob := range g.wide {
		effect := 0.2
		switch knob.Role {
		case probe.RoleParallelism:
			effect = 0.25
		case probe.RoleQueueDepth:
			effect = 0.1
		}
		spread := 1.0
		if len(knob.Values) == 1 {
			effect, spread = 0, 0
		}
		prior.Center.Effects = append(prior.Center.Effects, effect)
		prior.Spread.Effects = append(prior.Spread.Effects, 0.8*spread)
		prior.Center.Lengths = append(prior.Center.Lengths, 2.1)
		prior.Spread.Lengths = append(prior.Spread.Lengths, 0.35*spread)
	}
	return prior
}
