package tuner

import (
	"fmt"
	"slices"

	"github.com/feedtune/feedtune/probe"
)

// A workerMode is all of a configuration that decides which copy of the dataset a sample comes from.
type workerMode struct {
	workers    int
	persistent bool
}

func (m workerMode) inProcess() bool { return m.workers == 0 }

// fresh reports whether each epoch has new copies of the dataset.
func (m workerMode) fresh() bool { return m.workers > 0 && !m.persistent }

// A fault is one way in which the samples depend on the workers.
type fault struct {
	code, cause, mend string
	// strikes reports whether a mode has the fault itself. It may be nil.
	strikes func(mode workerMode) bool
	// alters reports whether a mode would change what the job sees under its own. Without it, that is strikes.
	alters func(own, mode workerMode) bool
}

func otherCount(own, mode workerMode) bool { return mode.workers != own.workers }

func otherProcess(own, mode workerMode) bool { return mode.inProcess() != own.inProcess() }

const (
	openPerWorker = "Open it in the process that reads it: `if self.pid != os.getpid(): self.pid, self.file = os.getpid(), open(path, \"rb\")`"
	seedPerWorker = "Draw from torch or np.random, which PyTorch seeds in each worker, or give the loader " +
		"`worker_init_fn=lambda _: setattr(get_worker_info().dataset, \"rng\", np.random.default_rng(get_worker_info().seed))`"
	askForCount = "Take the count from the loader: `info = get_worker_info(); mine = items[info.id :: info.num_workers] if info else items`, and seed from info.seed"
)

// faults holds those that a probe.Comparison can name.
var faults = map[string]fault{
	"shared_state": {
		code: SharedState, mend: openPerWorker,
		cause:   "workers deliver other samples than the indices ask for, as they do when they share a file, HDF5 or LMDB handle, or a connection, that was opened before the fork",
		strikes: func(m workerMode) bool { return m.workers > 1 },
		alters:  func(own, m workerMode) bool { return m.workers > 1 || m.workers == 1 && own.workers != 1 },
	},
	"draws_in_workers": {
		code: RepeatedDraws, mend: seedPerWorker,
		cause:   "every worker makes the same random draws, since each has a copy of one generator",
		strikes: func(m workerMode) bool { return m.workers > 1 },
	},
	"draws_in_epochs": {
		code: RepeatedDraws, mend: seedPerWorker,
		cause:   "workers that start anew make the same random draws in every epoch",
		strikes: workerMode.fresh,
	},
	"in_place": {
		code: ChangedInPlace, mend: "Change a copy: `sample = self.data[index].copy()`, or `.clone()` for a tensor",
		cause:   "fetching a sample changes the stored one, which only workers that end with each epoch hide",
		strikes: func(m workerMode) bool { return !m.fresh() },
		alters:  func(own, m workerMode) bool { return m != own && (!m.fresh() || !own.fresh()) },
	},
	"loop_between_epochs": {
		code: DatasetChanges, mend: "Keep what changes where workers see it: `self.values = torch.tensor(values).share_memory_()`, and then `self.values.copy_(new)`",
		cause:   "the loop changes the dataset between epochs, which persistent workers do not see",
		strikes: func(m workerMode) bool { return m.persistent },
		alters:  func(own, m workerMode) bool { return m.persistent != own.persistent },
	},
	"loop_within_epoch": {
		code: DatasetChanges, mend: "Change it only between epochs, or apply the change to the batch in the loop",
		cause:   "the loop changes the dataset within an epoch, which workers do not see",
		strikes: func(m workerMode) bool { return m.workers > 0 },
		alters:  func(own, m workerMode) bool { return otherProcess(own, m) || m.persistent != own.persistent },
	},
	"reseeding": {
		code: WorkerDependent, mend: "Use a generator of the sample's own: `rng = np.random.default_rng(index)`",
		cause:  "fetching a sample seeds a global generator, which without workers is the model's too",
		alters: otherProcess,
	},
	"worker_setup": {
		code: WorkerDependent, mend: "Do what worker_init_fn does to the dataset where it is built too",
		cause:  "the samples in a worker differ from those without workers",
		alters: otherProcess,
	},
	"worker_count": {
		code: WorkerDependent, mend: askForCount,
		cause:  "the samples depend on the number of workers, as they do when worker_init_fn or the sharding is written for one count",
		alters: otherCount,
	},
	"other_samples": {
		code: WorkerDependent, mend: openPerWorker + ". Pack or group samples before the stream is split",
		cause:  "with another number of workers the stream delivers other samples, as it does when they share a handle, or each packs its own share",
		alters: otherCount,
	},
	"unsharded": {
		code: DuplicateSamples, mend: askForCount,
		cause:   "each worker delivers the whole stream",
		strikes: func(m workerMode) bool { return m.workers > 1 },
	},
}

// ExplainFault returns the code of the warning on a fault that a probe.Comparison names, and its cause with what mends it.
func ExplainFault(name string) (code, message string) {
	return faults[name].code, faults[name].cause + ". " + faults[name].mend
}

func (s *Study) modeOf(config probe.Config) workerMode {
	persistent, isKnob := config[probe.PersistentWorkers].(bool)
	if !isKnob {
		persistent = slices.ContainsFunc(s.checks, func(c check) bool { return c.Workers > 0 && c.Persistent })
	}
	return workerMode{config.Int(probe.Workers), persistent && !config.InProcess()}
}

// foundFaults returns those of all checks, each once.
func (s *Study) foundFaults() (found []fault) {
	var names []string
	for _, c := range s.checks {
		for _, name := range c.Faults {
			if f, known := faults[name]; known && !slices.Contains(names, name) {
				names, found = append(names, name), append(found, f)
			}
		}
	}
	return found
}

func (s *Study) rulesOut(f fault, config probe.Config) bool {
	if f.alters == nil {
		return f.strikes(s.modeOf(config))
	}
	return f.alters(s.modeOf(s.Defaults), s.modeOf(config))
}

// faultAgainst returns a fault that keeps a configuration from being the answer, or nil.
func (s *Study) faultAgainst(config probe.Config) *fault {
	for _, f := range s.foundFaults() {
		if s.rulesOut(f, config) {
			return &f
		}
	}
	return nil
}

// fastestAgainst returns the highest rate among the trials that a fault rules out, or 0.
func (s *Study) fastestAgainst(f fault) (rate float64) {
	for _, trial := range s.Trials {
		if trial.usable() && s.rulesOut(f, trial.Config) {
			rate = max(rate, s.summarize(trial.Config, "").Rate)
		}
	}
	return rate
}

// excluder lets the search probe what a fault rules out once, to learn what mending it would gain.
func (s *Study) excluder() func(probe.Config) bool {
	probed := slices.DeleteFunc(s.foundFaults(), func(f fault) bool {
		return !slices.ContainsFunc(s.Trials, func(t Trial) bool { return s.rulesOut(f, t.Config) })
	})
	if len(probed) == 0 {
		return nil
	}
	return func(config probe.Config) bool {
		return slices.ContainsFunc(probed, func(f fault) bool { return s.rulesOut(f, config) })
	}
}

func (s *Study) ownSettingsHave(f fault) bool {
	return f.strikes != nil && f.strikes(s.modeOf(s.Defaults))
}

func (s *Study) explainFault(f fault) string {
	text := f.cause + ". No settings that would change the samples that way are the answer. " + f.mend
	if s.ownSettingsHave(f) {
		text = fmt.Sprintf("your own settings (%s) already have this fault: %s. %s", s.Defaults, f.cause, f.mend)
	}
	if rate := s.fastestAgainst(f); s.Best != nil && rate > LikelyGain*s.Best.Rate {
		text += fmt.Sprintf(". That would allow about %.0f samples/s, %.1fx the answer's rate", rate, rate/s.Best.Rate)
	}
	return text
}

// warnOfFaults puts those of the user's own settings first.
func (s *Study) warnOfFaults(list *warningList) {
	for _, own := range []bool{true, false} {
		for _, f := range s.foundFaults() {
			if s.ownSettingsHave(f) == own {
				list.add(f.code, "%s", s.explainFault(f))
			}
		}
	}
}
