package equivalence

import "github.com/feedtune/feedtune/probe"

// A workerMode is all of a configuration that decides which copy of the dataset a sample comes from, and when.
type workerMode struct {
	workers    int
	persistent bool
	threads    int
	prefetch   int
}

func (m workerMode) inProcess() bool { return m.workers == 0 }

// fresh reports whether each epoch has new copies of the dataset.
func (m workerMode) fresh() bool { return m.workers > 0 && !m.persistent }

// A Fault is one way in which the samples depend on the workers.
type Fault struct {
	// Code is that of its warning, and Fix says how to remove it.
	Code, Fix, cause string
	// strikes reports whether a mode has the fault itself. It may be nil.
	strikes func(mode workerMode) bool
	// alters reports whether a mode would change what the job sees under its own. Without it, that is strikes.
	alters func(own, mode workerMode) bool
	// doubtful is for a finding that any broken loader gives too. It counts once the user's settings have run without
	// workers.
	doubtful bool
	// knob, if set, is an added one that has the fault wherever it is on.
	knob string
	// covers, if set, stands in for alters where a mode says too little.
	covers func(config probe.Config) bool
	// IsQuiet is for one that is worth a warning only where it has cost a gain.
	IsQuiet bool
}

func otherCopies(own, m workerMode) bool { return otherCount(own, m) || m.persistent != own.persistent }

func otherCount(own, mode workerMode) bool { return mode.workers != own.workers }

func otherProcess(own, mode workerMode) bool { return mode.inProcess() != own.inProcess() }

const (
	openPerWorker = "Open it in the process that reads it: `if self.pid != os.getpid(): self.pid, self.file = " +
		"os.getpid(), open(path, \"rb\")`"
	seedPerWorker = "Draw from torch or np.random, which PyTorch seeds in each worker, or give the loader " +
		"`worker_init_fn=lambda _: setattr(get_worker_info().dataset, \"rng\", " +
		"np.random.default_rng(get_worker_info().seed))`"
	handlePerThread = "Give each thread a handle of its own, in a `threading.local()`, or guard it with a lock"
	buildFirst      = "Build that state before the training, as a vocabulary is built in a first pass, or derive it " +
		"from the batch in the loop"
	askForCount = "Take the count from the loader: `info = get_worker_info(); mine = items[info.id :: " +
		"info.num_workers] if info else items`, and seed from info.seed"
)

// faults holds those that a probe.Comparison can name.
var faults = map[string]Fault{
	"shared_state": {
		Code: SharedState, Fix: openPerWorker,
		cause: "workers deliver other samples than the indices ask for, as they do when they share a file, HDF5 or " +
			"LMDB handle, or a connection, that was opened before the fork",
		strikes: func(m workerMode) bool { return m.workers > 1 },
		alters:  func(own, m workerMode) bool { return m.workers > 1 || m.workers == 1 && own.workers != 1 },
	},
	"raises_in_worker": {
		Code: SharedState, Fix: openPerWorker,
		cause: "the dataset raises in a worker, as it does when an LMDB environment, another handle or a " +
			"connection was opened before the fork",
		strikes: func(m workerMode) bool { return m.workers > 0 }, doubtful: true,
	},
	"draws_in_workers": {
		Code: RepeatedDraws, Fix: seedPerWorker,
		cause:   "every worker makes the same random draws, since each has a copy of one generator",
		strikes: func(m workerMode) bool { return m.workers > 1 },
	},
	"draws_in_epochs": {
		Code: RepeatedDraws, Fix: seedPerWorker,
		cause:   "workers that start anew make the same random draws in every epoch",
		strikes: workerMode.fresh,
	},
	"in_place": {
		Code: ChangedInPlace, Fix: "Change a copy: `sample = self.data[index].copy()`, or `.clone()` for a tensor",
		cause:   "fetching a sample changes the stored one, which only workers that end with each epoch hide",
		strikes: func(m workerMode) bool { return !m.fresh() },
		alters: func(own, m workerMode) bool {
			return (otherCopies(own, m) || m.threads != own.threads) && (!m.fresh() || !own.fresh())
		},
	},
	"history": {
		Code: WorkerDependent, Fix: buildFirst,
		cause: "a sample depends on those that were loaded before it, and each worker would keep that state " +
			"for itself",
		strikes: func(m workerMode) bool { return m.workers > 1 }, alters: otherCopies,
	},
	"changes_state": {
		Code: WorkerDependent, Fix: buildFirst,
		cause:  "loading some samples changes a state that each worker would keep for itself",
		alters: func(own, m workerMode) bool { return otherCopies(own, m) && min(own.workers, m.workers) < 2 },
	},
	"steered_sampler": {
		Code:   DatasetChanges,
		Fix:    "Use `feedtune run --live`, which keeps the sampler in step, or change it only between epochs",
		cause:  "the loop changes the sampler, which runs ahead of it by workers x prefetch batches",
		alters: func(own, m workerMode) bool { return m.workers*m.prefetch != own.workers*own.prefetch },
	},
	"unsplit": {
		Code: UnshardedStream, Fix: askForCount,
		cause: "the stream never reads get_worker_info().num_workers, so nothing shows that workers would " +
			"share it out",
		alters: func(own, m workerMode) bool { return otherCount(own, m) && max(own.workers, m.workers) > 1 },
	},
	probe.FetchThreads: {
		Code: SharedState, knob: probe.FetchThreads, Fix: handlePerThread,
		cause: "with fetch_threads the dataset delivers other samples than the indices ask for, or raises, " +
			"as it does when threads share a file, a connection or an attribute",
	},
	probe.WorkerThreads: {
		Code: KnobChangesSamples, knob: probe.WorkerThreads,
		cause: "the samples are not exactly the same with worker_threads",
		Fix:   "If so small a change is fine, " + probe.TraitsOf(probe.WorkerThreads).Extra.ByHand,
	},
	"loop_between_epochs": {
		Code: DatasetChanges, Fix: "Keep what changes where workers see it: `self.values = " +
			"torch.tensor(values).share_memory_()`, and then `self.values.copy_(new)`",
		cause:   "the loop changes the dataset between epochs, which persistent workers do not see",
		strikes: func(m workerMode) bool { return m.persistent },
		alters:  func(own, m workerMode) bool { return m.persistent != own.persistent },
	},
	"loop_within_epoch": {
		Code: DatasetChanges, Fix: "Change it only between epochs, or apply the change to the batch in the loop",
		cause:   "the loop changes the dataset within an epoch, which workers do not see",
		strikes: func(m workerMode) bool { return m.workers > 0 },
		alters:  func(own, m workerMode) bool { return otherProcess(own, m) || m.persistent != own.persistent },
	},
	"reseeding": {
		Code: WorkerDependent, Fix: "Use a generator of the sample's own: `rng = np.random.default_rng(index)`",
		cause:  "fetching a sample seeds a global generator, which without workers is the model's too",
		alters: otherProcess,
	},
	"worker_setup": {
		Code: WorkerDependent, Fix: "Do what worker_init_fn does to the dataset where it is built too",
		cause:  "the samples in a worker differ from those without workers",
		alters: otherProcess,
	},
	"worker_count": {
		Code: WorkerDependent, Fix: askForCount,
		cause: "the samples depend on the number of workers, as they do when worker_init_fn or the sharding is " +
			"written for one count",
		alters: otherCount,
	},
	"other_samples": {
		Code: WorkerDependent, Fix: openPerWorker + ". Pack or group samples before the stream is split",
		cause: "with another number of workers the stream delivers other samples, as it does when they share a " +
			"handle, or each packs its own share",
		alters: otherCount,
	},
	"thread_count": {
		Code: SharedState, Fix: handlePerThread,
		cause: "more threads deliver other samples than the indices ask for, as they do when they share a file or a " +
			"connection",
		alters: func(own, m workerMode) bool { return m.threads != own.threads },
	},
	"unsharded": {
		Code: DuplicateSamples, Fix: askForCount,
		cause:   "each worker delivers the whole stream",
		strikes: func(m workerMode) bool { return m.workers > 1 },
	},
}
