package tuner

import (
	"maps"
	"slices"

	"github.com/feedtune/feedtune/probe"
)

const (
	// A rare stall lasts leastRareStall seconds, and rareStallFactor times as long as a first batch.
	leastRareStall, rareStallFactor = 0.3, 8
	// stallsForARate is how many times its length the probes must last to hold enough of them.
	stallsForARate = 20
)

func (s *Study) mostTensors() (most int) {
	for _, trial := range s.Trials {
		most = max(most, trial.BatchTensors)
	}
	return most
}

// withoutWorkers returns the baseline with none, once, if the batches are costly to send. The search would never guess that.
func (s *Study) withoutWorkers() probe.Config {
	i := s.Space.find(probe.Workers)
	wasTried := slices.ContainsFunc(s.Trials, func(t Trial) bool { return t.Config.InProcess() })
	if i < 0 || wasTried || s.mostTensors() < probe.ManyTensors || !slices.Contains(s.Space[i].Values, any(0)) {
		return nil
	}
	config := maps.Clone(s.Defaults)
	config[probe.Workers] = 0
	return s.Space.grid(s.Defaults).Nearest(config, nil)
}

func (s *Study) warnOfRoughGround(list *warningList, phase string) {
	if tensors := s.mostTensors(); tensors >= probe.ManyTensors && s.Best.WaitShare > probe.FedShare && s.Best.Config[probe.PackTensors] != true {
		list.add(ManyTensors, "a batch holds %d tensors, and a worker sends each through shared memory of its own, which costs more than a small one takes to make. "+
			"Stack them into a few, in the dataset or in collate_fn, and tune again", tensors)
	}
	caches := slices.ContainsFunc(s.checks, func(c check) bool { return c.Caches })
	if caches && !s.Best.Config.InProcess() && (s.Defaults.InProcess() || s.modeOf(s.Best.Config).fresh() && !s.modeOf(s.Defaults).fresh()) {
		list.add(DatasetCaches, "the dataset keeps what it has read, and each worker has a copy of that cache, which ends with it. The rates are those of a first epoch: "+
			"if the cache holds the data, later epochs are far faster with your own settings, so keep them for a job of many epochs")
	}
	s.warnOfRareStalls(list, phase)
}

// warnOfRareStalls looks for a stall that some probes met and others did not, so that few were seen.
func (s *Study) warnOfRareStalls(list *warningList, phase string) {
	probes := probesOf(s.Trials, s.Best.Config, phase)
	stall, measured, missed := 0.0, 0.0, false
	for _, trial := range s.Trials {
		if trial.Rate > 0 && trial.LongestStallSeconds > rareStallFactor*trial.FirstBatchSeconds {
			stall = max(stall, trial.LongestStallSeconds)
		}
	}
	for _, m := range probes {
		measured, missed = measured+m.WindowSeconds, missed || m.LongestStallSeconds < stall/2
	}
	isRepeated := len(slices.DeleteFunc(slices.Clone(s.Trials), func(t Trial) bool { return t.LongestStallSeconds < stall/2 })) > 1
	isCovered := s.stragglers().PerSample > 0 && !s.straggles(s.Best.Config)
	if stall > leastRareStall && isRepeated && missed && !isCovered && measured < stallsForARate*stall && s.Best.WaitShare > probe.FedShare {
		list.add(RareStalls, "now and then one batch takes %.1f s, as a rare slow sample makes it. The probes are too short to say how often, so a long run may be slower "+
			"than reported; --soak %.0fs measures the answer for longer. More workers and a deeper prefetch hide such a wait", stall, stallsForARate*stall)
	}
}

// hangsInFork reports whether a trial's workers never delivered, although the loader runs without any.
func (s *Study) hangsInFork(trial Trial) bool {
	runsAlone := slices.ContainsFunc(s.Trials, func(t Trial) bool { return t.usable() && t.Config.InProcess() })
	runsInWorkers := slices.ContainsFunc(s.Trials, func(t Trial) bool { return t.Rate > 0 && !t.Config.InProcess() })
	return trial.trouble() == probe.Timeout && runsAlone && !runsInWorkers
}

const forkRemedy = "The loader runs without workers, so they may hang on a lock or a thread pool, such as that of polars or OpenMP, which was started before the fork. " +
	`Pass multiprocessing_context="spawn", or first use that library inside the worker. `
