package search

import "math"

// The model of stragglers can explain away any stall, and any probe that met none.
// Where it and the probes are over doubtFactor apart, a further probe decides.
const doubtFactor = 2

// setAsideUnproven keeps the points that are rated far above all their probes from being the answer.
func (s *bayesian) setAsideUnproven() {
	if s.problem.Cheapest {
		return
	}
	s.unproven = map[int]bool{}
	var proven []posterior
	for _, b := range s.probed {
		if key := s.grid.key(b.Indexes); math.Exp(b.Mean) > doubtFactor*s.fastest[key] {
			s.unproven[key] = true
		} else {
			proven = append(proven, b)
		}
	}
	if proven != nil {
		s.probed = proven
	}
}

// overlooked returns the fastest point whose only probe was far above all the leader's, or nil.
func (s *bayesian) overlooked() (found point) {
	if s.problem.Cheapest || s.recommended.Indexes == nil {
		return nil
	}
	toBeat := doubtFactor * s.fastest[s.grid.key(s.recommended.Indexes)]
	for _, b := range s.probed {
		if key := s.grid.key(b.Indexes); s.visits[key] == 1 && s.fastest[key] > toBeat {
			found, toBeat = b.Indexes, s.fastest[key]
		}
	}
	return found
}
