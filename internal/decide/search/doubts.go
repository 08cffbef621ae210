package search

import (
	"math"
	"slices"

	"github.com/feedtune/feedtune/probe"
)

// The model of stragglers can explain away any stall, and any probe that met none.
// Where it and the probes are over doubtFactor apart, a further probe decides.
const doubtFactor = 2

// setAsideUnproven keeps two kinds of points from being the answer: those rated far above all their probes, and
// those rated above a rival whose repeated probes were all far faster.
func (s *bayesian) setAsideUnproven() {
	if s.problem.Cheapest {
		return
	}
	s.unproven = map[int]bool{}
	var proven []posterior
	for _, b := range s.probed {
		key := s.grid.key(b.Indexes)
		isOutrun := slices.ContainsFunc(s.probed, func(rival posterior) bool {
			theirs := s.grid.key(rival.Indexes)
			return rival.Mean < b.Mean && s.visits[theirs] > 1 && s.slowest[theirs] > doubtFactor*s.fastest[key]
		})
		if isOutrun || math.Exp(b.Mean) > doubtFactor*s.fastest[key] {
			s.unproven[key] = true
		} else {
			proven = append(proven, b)
		}
	}
	if proven != nil {
		s.probed = proven
	}
}

func (s *bayesian) InDoubt() probe.Config {
	found, most := s.overlooked(), 0.0
	if found == nil {
		for _, b := range s.probed {
			if saving := s.savingPerCost(b, 1); saving > most {
				found, most = b.Indexes, saving
			}
		}
	}
	return s.grid.config(found)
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
