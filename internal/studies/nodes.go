package studies

import (
	"cmp"
	"maps"
	"slices"

	"github.com/feedtune/feedtune/probe"
)

// A SlowestNode is the one whose ranks wait the longest for their data, over all probes of the baseline and the answer.
type SlowestNode struct {
	Name string `json:"name"`
	// These are the shares of the time that it waited, and that the next slowest did, with the baseline.
	WaitShare     float64 `json:"wait_share"`
	NextWaitShare float64 `json:"next_wait_share"`
	// AnswerWaitShare is its share with the answer.
	AnswerWaitShare float64 `json:"answer_wait_share"`
}

func (s *Study) slowestNode() *SlowestNode {
	if s.Best == nil {
		return nil
	}
	before, after := s.nodeWaits(cmp.Or(s.Baseline, s.Best).Config), s.nodeWaits(s.Best.Config)
	names := slices.SortedFunc(maps.Keys(before), func(a, b string) int {
		return cmp.Or(cmp.Compare(before[b]+after[b], before[a]+after[a]), cmp.Compare(a, b))
	})
	if len(names) < 2 {
		return nil
	}
	return &SlowestNode{
		Name: names[0], WaitShare: before[names[0]], NextWaitShare: before[names[1]], AnswerWaitShare: after[names[0]],
	}
}

func (s *Study) nodeWaits(config probe.Config) map[string]float64 {
	probes := slices.DeleteFunc(s.ProbesOf(config, ""), func(m probe.Measurement) bool { return len(m.NodeWaits) == 0 })
	means := map[string]float64{}
	for _, m := range probes {
		for node, share := range m.NodeWaits {
			means[node] += share / float64(len(probes))
		}
	}
	return means
}
