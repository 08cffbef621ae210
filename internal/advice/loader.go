package advice

import (
	"slices"

	"github.com/feedtune/feedtune/internal/decide/equivalence"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

const (
	// A rare stall lasts leastRareStall seconds, and rareStallFactor times as long as a first batch.
	leastRareStall, rareStallFactor = 0.3, 8
	// stallsForARate is how many times its length the probes must last to hold enough of them.
	stallsForARate = 20
)

func (s *review) warnOfLoader(list *warningList, phase string) {
	if tensors := s.MostTensors(); tensors >= probe.ManyTensors && s.Best.WaitShare > probe.FedShare &&
		s.Best.Config[probe.PackTensors] != true {
		list.add(ManyTensors, "a batch holds %d tensors, and a worker sends each through shared memory of its own, "+
			"which costs more than a small one takes to make. "+
			"Stack them into a few, in the dataset or in collate_fn, and tune again", tensors)
	}
	caches := s.evidence.Any(func(c equivalence.Check) bool { return c.Caches })
	if caches && !s.Best.Config.InProcess() &&
		(s.Defaults.InProcess() ||
			s.evidence.RestartsWorkers(s.Best.Config) && !s.evidence.RestartsWorkers(s.Defaults)) {
		list.add(DatasetCaches, "the dataset keeps what it has read, and each worker has a copy of that cache, which "+
			"ends with it. The rates are those of a first epoch: "+
			"if the cache holds the data, later epochs are far faster with your own settings, so keep them for a job "+
			"of many epochs")
	}
	s.warnOfRareStalls(list, phase)
}

// warnOfRareStalls looks for a stall that some probes met and others did not, so that few were seen.
func (s *review) warnOfRareStalls(list *warningList, phase string) {
	probes := s.ProbesOf(s.Best.Config, phase)
	stall, measured, missed := 0.0, 0.0, false
	for _, trial := range s.Trials {
		if trial.Rate > 0 && trial.LongestStallSeconds > rareStallFactor*trial.FirstBatchSeconds {
			stall = max(stall, trial.LongestStallSeconds)
		}
	}
	for _, m := range probes {
		measured, missed = measured+m.WindowSeconds, missed || m.LongestStallSeconds < stall/2
	}
	isRepeated := len(slices.DeleteFunc(slices.Clone(s.Trials), func(t studies.Trial) bool {
		return t.LongestStallSeconds < stall/2
	})) > 1
	isCovered := s.Stragglers().PerSample > 0 && !s.Straggles(s.Best.Config)
	if stall > leastRareStall && isRepeated && missed && !isCovered && measured < stallsForARate*stall &&
		s.Best.WaitShare > probe.FedShare {
		list.add(RareStalls, "now and then one batch takes %.1f s, as a rare slow sample makes it. The probes are "+
			"too short to say how often, so a long run may be slower "+
			"than reported; --soak %.0fs measures the answer for longer. More workers and a deeper prefetch hide "+
			"such a wait", stall, stallsForARate*stall)
	}
}

// hangsInFork reports whether a trial's workers never delivered, although the loader runs without any.
func (s *review) hangsInFork(trial studies.Trial) bool {
	runsAlone := slices.ContainsFunc(s.Trials, func(t studies.Trial) bool { return t.Usable() && t.Config.InProcess() })
	runsInWorkers := slices.ContainsFunc(s.Trials, func(t studies.Trial) bool {
		return t.Rate > 0 && !t.Config.InProcess()
	})
	return trial.Trouble() == probe.Timeout && runsAlone && !runsInWorkers
}

const forkRemedy = "The loader runs without workers, so they may hang on a lock or a thread pool, such as that of " +
	"polars or OpenMP, which was started before the fork. " +
	`Pass multiprocessing_context="spawn", or first use that library inside the worker. `
