package search

import (
	"math/rand/v2"
)

const (
	// Up to this many points, all are scored.
	exhaustiveSize = 600
	randomStarts   = 150
	climbs         = 3
	// longestLine is the most values of one knob that a climb tries at once.
	longestLine = 24
)

// maximize returns the point with the highest score above 0, or nil. In a large
// space it climbs one knob at a time, from the leader and from the best of a sample.
func (s *bayesian) maximize(rng *rand.Rand, score func(point) float64) point {
	scores := map[int]float64{}
	var best point
	bestScore := 0.0
	try := func(p point) float64 {
		key := s.grid.key(p)
		value, known := scores[key]
		if !known {
			value = score(p)
			scores[key] = value
		}
		if value > bestScore {
			best, bestScore = p, value
		}
		return value
	}
	if s.grid.size <= exhaustiveSize {
		for _, p := range s.grid.all() {
			try(p)
		}
		return best
	}
	for _, b := range s.probed {
		try(b.Indexes)
	}
	for range randomStarts {
		try(s.grid.random(rng))
	}
	for _, start := range []point{best, s.incumbent.Indexes, s.recommended.Indexes} {
		if start != nil {
			s.climb(rng, start, try)
		}
	}
	return best
}

func (s *bayesian) climb(rng *rand.Rand, at point, score func(point) float64) {
	height := score(at)
	for range climbs {
		from := height
		for _, knob := range rng.Perm(len(at)) {
			count := len(s.grid.space[knob].Values)
			stride := (count + longestLine - 1) / longestLine
			origin := at
			for index := range count {
				if near := max(index-origin[knob], origin[knob]-index) <= 2; !near && index%stride != 0 {
					continue
				}
				p := s.grid.with(origin, knob, index)
				if value := score(p); value > height {
					at, height = p, value
				}
			}
		}
		if height == from {
			return
		}
	}
}
