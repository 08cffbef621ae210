// Package gp is Gaussian process regression on a grid.
//
// The kernel is a sum of effects: one for each axis, weaker ones for every
// combination of axes, one that each grid point has to itself, and a linear one
// on features that the caller gives. So a few observations already tell the main
// effects, and many can tell any shape.
package gp

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/lapack/lapack64"
)

// An Axis gives each index along one dimension a position.
type Axis struct {
	Positions []float64
	// Unordered says that all values are equally far from each other.
	Unordered bool
}

// A Point is a place on the grid. Each feature has a standard normal weight.
type Point struct {
	Indexes  []int
	Features []float64
}

// A Site holds the observations at one point.
type Site struct {
	Point
	// Values are the observations. Variances is the known part of their noise.
	Values, Variances []float64
}

// Params are the kernel's settings. All but Lengths and Interaction are standard deviations.
type Params struct {
	Effects, Lengths []float64
	// Interaction scales the variance of each further axis in a combination.
	Interaction float64
	// Own is the part of a point's value that its neighbours say nothing about.
	Own   float64
	Noise float64
}

// offsetVariance lets the whole surface shift.
const offsetVariance = 1

// A Model is the posterior given some sites. It is for one goroutine.
type Model struct {
	Params
	axes  []Axis
	sites []Site
	// rows[axis][index] caches that index's factor of the kernel with every site.
	rows     [][][]float64
	lower    blas64.Triangular
	whitened []float64
	// LogEvidence is the log marginal likelihood, up to a constant.
	LogEvidence float64
}

// featureProducts returns the part of the sites' covariance that no Params change.
func featureProducts(sites []Site) []float64 {
	n := len(sites)
	products := make([]float64, n*n)
	for i, a := range sites {
		for j, b := range sites[:i+1] {
			products[i*n+j] = floats.Dot(a.Features, b.Features)
		}
	}
	return products
}

// Condition returns the posterior under fixed params.
func Condition(axes []Axis, sites []Site, params Params) *Model {
	return condition(axes, sites, featureProducts(sites), params)
}

func condition(axes []Axis, sites []Site, products []float64, params Params) *Model {
	m := &Model{Params: params, axes: axes, sites: sites, rows: make([][][]float64, len(axes))}
	for a, axis := range axes {
		m.rows[a] = make([][]float64, len(axis.Positions))
	}
	n := len(sites)
	covariance := blas64.Symmetric{N: n, Stride: n, Uplo: blas.Lower, Data: make([]float64, n*n)}
	m.whitened = make([]float64, n)
	for i, site := range sites {
		row := covariance.Data[i*n:][:i+1]
		m.gridKernels(row, site.Indexes)
		floats.Add(row, products[i*n:][:i+1])
		mean, variance, evidence := site.merge(params.Noise)
		row[i] += m.Own*m.Own + variance + 1e-9
		m.whitened[i] = mean
		m.LogEvidence += evidence
	}
	var ok bool
	if m.lower, ok = lapack64.Potrf(covariance); !ok {
		m.LogEvidence = math.Inf(-1)
		return m
	}
	m.whiten(m.whitened)
	for i, z := range m.whitened {
		m.LogEvidence -= z*z/2 + math.Log(m.lower.Data[i*n+i])
	}
	return m
}

// merge turns repeated observations into one. evidence is what their scatter
// says about the noise.
func (s Site) merge(noise float64) (mean, variance, evidence float64) {
	precision := 0.0
	for i, value := range s.Values {
		weight := 1 / (noise*noise + s.Variances[i])
		precision += weight
		mean += weight * value
	}
	mean /= precision
	if len(s.Values) > 1 {
		for i, value := range s.Values {
			v := noise*noise + s.Variances[i]
			evidence -= ((value-mean)*(value-mean)/v + math.Log(v)) / 2
		}
		evidence -= math.Log(precision) / 2
	}
	return mean, 1 / precision, evidence
}

func (m *Model) whiten(v []float64) {
	blas64.Trsv(blas.NoTrans, m.lower, blas64.Vector{N: len(v), Inc: 1, Data: v})
}

// factor is one axis's part of the kernel between two of its indexes: Matérn 5/2.
func (m *Model) factor(a, i, j int) float64 {
	axis, weight := m.axes[a], m.Interaction*m.Effects[a]*m.Effects[a]
	if i == j {
		return 1 + weight
	}
	if axis.Unordered {
		return 1
	}
	r := math.Sqrt(5) * math.Abs(axis.Positions[i]-axis.Positions[j]) / m.Lengths[a]
	return 1 + weight*(1+r+r*r/3)*math.Exp(-r)
}

// gridKernels fills row with the axes' part of the kernel between a point and the first sites.
func (m *Model) gridKernels(row []float64, indexes []int) {
	for i := range row {
		row[i] = 1 / m.Interaction
	}
	for a, index := range indexes {
		if m.rows[a][index] == nil {
			both := make([]float64, len(m.sites)+len(m.axes[a].Positions))
			bySite, byIndex := both[:len(m.sites)], both[len(m.sites):]
			for i := range bySite {
				other := m.sites[i].Indexes[a]
				if byIndex[other] == 0 {
					byIndex[other] = m.factor(a, index, other)
				}
				bySite[i] = byIndex[other]
			}
			m.rows[a][index] = bySite
		}
		floats.Mul(row, m.rows[a][index][:len(row)])
	}
	floats.AddConst(offsetVariance-1/m.Interaction, row)
}

// offGridKernel is the rest of the kernel.
func (m *Model) offGridKernel(p, q Point) float64 {
	k := floats.Dot(p.Features, q.Features)
	if slices.Equal(p.Indexes, q.Indexes) {
		k += m.Own * m.Own
	}
	return k
}

func (m *Model) kernel(p, q Point) float64 {
	product := 1.0
	for a := range m.axes {
		product *= m.factor(a, p.Indexes[a], q.Indexes[a])
	}
	return offsetVariance + (product-1)/m.Interaction + m.offGridKernel(p, q)
}

// A Prediction is the belief about the true value at one point.
type Prediction struct {
	Point
	Mean, Variance float64
	whitened       []float64
}

// Predict returns the posterior at a point.
func (m *Model) Predict(point Point) Prediction {
	row := make([]float64, len(m.sites))
	m.gridKernels(row, point.Indexes)
	for i := range row {
		row[i] += m.offGridKernel(point, m.sites[i].Point)
	}
	m.whiten(row)
	return Prediction{
		Point:    point,
		Mean:     floats.Dot(row, m.whitened),
		Variance: max(1e-12, m.kernel(point, point)-floats.Dot(row, row)),
		whitened: row,
	}
}

// Covariance returns the posterior covariance of two predictions of this model.
func (m *Model) Covariance(a, b Prediction) float64 {
	return m.kernel(a.Point, b.Point) - floats.Dot(a.whitened, b.whitened)
}

// EvidenceFor returns how much LogEvidence would rise with one more feature,
// given by its value at each site. It overwrites feature.
func (m *Model) EvidenceFor(feature []float64) float64 {
	m.whiten(feature)
	fit, size := floats.Dot(feature, m.whitened), 1+floats.Dot(feature, feature)
	return (fit*fit/size - math.Log(size)) / 2
}
