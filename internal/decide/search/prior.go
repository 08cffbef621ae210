package search

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/feedtune/feedtune/internal/decide/search/gp"
	"github.com/feedtune/feedtune/probe"
)

// A prior is what is known about loaders, as an ensemble of models that all
// agree with the baseline's probe. Their mean is the first guess, and their
// spread tells the surrogate in which ways that guess is likely to be wrong.
type prior struct {
	grid            *Grid
	cheapest        bool
	baseline        logKnobs
	ensemble        []loaderModel
	waitsForStorage bool
	// known caches the ensemble's prediction, by the point's key.
	known map[int]priorPrediction
}

// A priorPrediction is the ensemble's mean at a point, and each member's departure from it.
type priorPrediction struct {
	gp.Point
	mean float64
	// logRate is mean again, unless the goal is the cheapest.
	logRate float64
}

// logKnobs is a point in doublings: log2 of each knob that has a role.
type logKnobs struct {
	workers, prefetch, batch, buffer float64
	inProcess                        bool
}

func (g *Grid) logKnobs(p point) logKnobs {
	log := func(role probe.Role, fallback float64) float64 { return math.Log2(max(1, g.number(p, role, fallback))) }
	return logKnobs{
		log(probe.RoleParallelism, 0), log(probe.RoleQueueDepth, 2), log(probe.RoleBatch, 1), log(probe.RoleBuffer, 1),
		g.number(p, probe.RoleParallelism, 0) == 0,
	}
}

// inFlight is log2 of the samples in the queues.
func (l logKnobs) inFlight() float64 {
	if l.inProcess {
		return l.batch
	}
	return l.workers + l.prefetch + l.batch
}

// A loaderModel runs at the least of three ceilings: its workers', its
// machine's and its step's. All rates are in log2, at the baseline's batch size.
type loaderModel struct {
	perWorker, ofMachine, ofStep float64
	// The shares of the time, at the baseline, that larger values spread thinner.
	perBatch, stepPerBatch, perRead, perRefill float64
	// Each knob may also be too large, and the queues may outgrow the memory or a cache.
	crowding, prefetch, batch, buffer decline
	cliffAt, cliffDrop                float64
}

const ensembleSize = 64

// A decline loses slope for each doubling past from.
type decline struct{ from, slope float64 }

func (d decline) at(x float64) float64 { return d.slope * max(0, x-d.from) }

func newPrior(problem Problem, base Trial) *prior {
	g := problem.Grid
	p := &prior{
		grid: g, cheapest: problem.Cheapest, baseline: g.logKnobs(g.locate(base.Config)),
		known: map[int]priorPrediction{},
	}
	low, high := g.extremes()
	rate, wait := math.Log2(base.Rate), min(0.999, max(0.02, base.WaitShare))
	perWorker := rate - math.Log2(wait)
	if !p.baseline.inProcess {
		// Workers that are hardly waited for could deliver more than was taken.
		perWorker = rate - p.baseline.workers + max(0, 1-wait/0.15)
	}
	// onCPU is the share of a worker's time in which it computes, and does not wait for its storage.
	onCPU := 0.5
	if base.Cores > 0 {
		loading := math.Exp2(rate - perWorker) // the mean number of workers at work
		stepping := 1 - wait
		if problem.StepSleeps {
			stepping = 0
		}
		onCPU = min(1, max(0.02, (base.Cores/float64(max(1, problem.Ranks))-stepping)/loading))
	}
	p.waitsForStorage = onCPU < 0.6
	ofCores, offCPU := perWorker+math.Log2(problem.Cores/onCPU), 1-onCPU

	for _, draw := range stratified(ensembleSize) {
		// sometimes is 0 in the given share of the loaders, and in the rest up to most.
		sometimes := func(share, most float64) float64 { return most * max(0, draw()-share) / (1 - share) }
		between := func(a, b float64) float64 { return a + (b-a)*draw() }
		tooLarge := func(a, b float64) decline { return decline{between(a, b), sometimes(0.3, 0.3)} }
		// Storage, memory or the main process often gives out before the cores do.
		ofMachine := max(rate, ofCores+0.2-sometimes(0.25, 3))
		p.ensemble = append(p.ensemble, loaderModel{
			perWorker:    perWorker,
			ofMachine:    ofMachine,
			ofStep:       rate - math.Log2(1-wait),
			perBatch:     between(0, 0.5),
			stepPerBatch: between(0.8, 0.95),
			perRead:      between(0, 0.2+0.7*offCPU),
			perRefill:    between(0, 0.4),
			crowding:     decline{ofMachine - perWorker, sometimes(0.3, 0.3)},
			prefetch:     tooLarge(low.prefetch, high.prefetch),
			batch:        tooLarge(low.batch, high.batch),
			buffer:       tooLarge(low.buffer, high.buffer),
			cliffAt:      between((low.inFlight()+high.inFlight())/2-1, high.inFlight()),
			cliffDrop:    sometimes(0.5, 1.5),
		})
	}
	return p
}

// stratified is Latin hypercube sampling. It returns n streams of numbers in (0, 1), whose kth draws together
// cover that range evenly. They are the same in every study.
func stratified(n int) []func() float64 {
	rng := rand.New(rand.NewPCG(1, 1))
	var orders [][]int
	streams := make([]func() float64, n)
	for i := range streams {
		k := -1
		streams[i] = func() float64 {
			k++
			if k == len(orders) {
				orders = append(orders, rng.Perm(n))
			}
			return (float64(orders[k][i]) + 0.5) / float64(n)
		}
	}
	return streams
}

// extremes returns the points with the least and with the most of every knob.
func (g *Grid) extremes() (low, high logKnobs) {
	least, most := make(point, len(g.space)), make(point, len(g.space))
	for i, axis := range g.axes() {
		positions := axis.Positions[:len(g.space[i].Values)]
		least[i], most[i] =
			slices.Index(positions, slices.Min(positions)), slices.Index(positions, slices.Max(positions))
	}
	return g.logKnobs(least), g.logKnobs(most)
}

// scaleFactors are the inverse of how much larger than at the baseline each knob is.
type scaleFactors struct{ prefetch, batch, buffer float64 }

// rates returns log2 of the rate at a point, and of the step's ceiling there.
func (m *loaderModel) rates(at logKnobs, by scaleFactors) (rate, ofStep float64) {
	left := func(share, factor float64) float64 { return 1 - share + share*factor }
	workers := m.perWorker + at.workers - log2(left(m.perRead, by.buffer))
	loader := softMin(workers, m.ofMachine, sharpness) - m.batch.at(at.batch) - m.buffer.at(at.buffer)
	if at.inFlight() > m.cliffAt {
		loader -= m.cliffDrop
	}
	ofStep = m.ofStep - log2(left(m.stepPerBatch, by.batch))
	if at.inProcess {
		return softMin(loader-log2(left(m.perBatch, by.batch)), ofStep, 1), ofStep
	}
	loader -= log2(left(m.perBatch, by.batch)*left(m.perRefill, by.prefetch)) + m.prefetch.at(at.prefetch) +
		m.crowding.at(at.workers)
	return softMin(loader, ofStep, sharpness), ofStep
}

// log2 is faster than math.Log2, and the prior is most of what a choice costs.
func log2(x float64) float64 { return math.Log(x) * math.Log2E }

const sharpness = 4

// softMin is the lesser of two log2 rates with the corner rounded. At a sharpness of 1, their times add.
func softMin(a, b, sharpness float64) float64 {
	return min(a, b) - log2(1+math.Exp(-sharpness*math.Ln2*math.Abs(a-b)))/sharpness
}

// at returns the ensemble's prediction of log(rate) or, for the cheapest goal, of the log of the step's busy share.
func (p *prior) at(where point) priorPrediction {
	key := p.grid.key(where)
	o, ok := p.known[key]
	if ok {
		return o
	}
	at, n := p.grid.logKnobs(where), float64(len(p.ensemble))
	o.Point = gp.Point{Indexes: where, Features: make([]float64, len(p.ensemble))}
	by := scaleFactors{
		math.Exp2(-at.prefetch), math.Exp2(p.baseline.batch - at.batch), math.Exp2(p.baseline.buffer - at.buffer),
	}
	for i := range p.ensemble {
		rate, ofStep := p.ensemble[i].rates(at, by)
		o.logRate += rate * math.Ln2 / n
		o.Features[i] = rate * math.Ln2
		if p.cheapest {
			o.Features[i] -= ofStep * math.Ln2
		}
	}
	o.mean = stat.Mean(o.Features, nil)
	floats.AddConst(-o.mean, o.Features)
	floats.Scale(1/math.Sqrt(n), o.Features)
	p.known[key] = o
	return o
}
