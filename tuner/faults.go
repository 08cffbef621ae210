package tuner

// A workerMode is all of a configuration that decides which copy of the dataset a sample comes from.
type workerMode struct {
	workers    int
	persistent bool
	threads    int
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
	// doubtful is for a finding that any broken loader gives too. It counts once the user's settings have run without workers.
	doubtful bool
	// knob, if set, is an added one that has the fault wherever it is on.
	knob string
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
	"raises_in_worker": {
		code: SharedState, mend: openPerWorker,
		cause:   "the dataset raises in a worker, as it does when an LMDB environment, another handle or a connection was opened before the fork",
		strikes: func(m workerMode) bool { return m.workers > 0 }, doubtful: true,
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
	"thread_count": {
		code: SharedState, mend: "Give each thread a handle of its own, in a `threading.local()`, or guard it with a lock",
		cause:  "more threads deliver other samples than the indices ask for, as they do when they share a file or a connection",
		alters: func(own, m workerMode) bool { return m.threads != own.threads },
	},
	"unsharded": {
		code: DuplicateSamples, mend: askForCount,
		cause:   "each worker delivers the whole stream",
		strikes: func(m workerMode) bool { return m.workers > 1 },
	},
}
