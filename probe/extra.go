package probe

import "slices"

// The knobs beyond workers and prefetch. The agent has a file for each, but for InOrder, which is PyTorch's.
const (
	PackTensors   = "pack_tensors"
	WorkerThreads = "worker_threads"
	ReuseMemory   = "reuse_memory"
	FetchThreads  = "fetch_threads"
	InOrder       = "in_order"
)

// An Extra knob is in a configuration only if the user has asked for it, or it has been tried.
type Extra struct {
	// Off is its value everywhere else. On is the one to try, unless that depends on the job.
	Off, On any
	// Effect says in a line what it does, and ByHand how to get that without feedtune.
	Effect, ByHand string
	// IsShownBy reports whether it is worth a try, for a knob that is searched WhenDiagnosed.
	IsShownBy func(Symptoms) bool
}

// ManyTensors is the number in a batch from which sending them may cost more than making them.
const ManyTensors = 64

// extraKnobs are tried in this order, since the first causes the symptoms of the later ones too.
var extraKnobs = []Traits{{
	Name: PackTensors, Switch: true, Searched: WhenDiagnosed, NeedsWorkers: true, Unset: false,
	Extra: &Extra{
		Off: false, On: true, Effect: "a batch's small tensors leave their worker in one message",
		ByHand: "stack the small tensors into a few in collate_fn",
		IsShownBy: func(s Symptoms) bool {
			return s.Tensors >= ManyTensors || s.Tensors >= 8 && s.ReceivingShare > 0.05
		},
	},
}, {
	Name: WorkerThreads, Max: 4096, Geometric: true, Searched: WhenDiagnosed, NeedsWorkers: true, Unset: 0,
	Extra: &Extra{
		Off: 0, On: 1, Effect: "it bounds the BLAS, OpenMP and OpenCV threads in each worker",
		ByHand:    "call threadpoolctl.threadpool_limits and cv2.setNumThreads in worker_init_fn",
		IsShownBy: func(s Symptoms) bool { return s.Computes && s.PoolShare > 0.2 },
	},
}, {
	Name: ReuseMemory, Switch: true, Searched: WhenDiagnosed, NeedsWorkers: true, Unset: false,
	Extra: &Extra{
		Off: false, On: true, Effect: "a worker keeps the memory of large arrays for the next sample",
		ByHand:    "start the job with MALLOC_MMAP_THRESHOLD_=33554432 MALLOC_TRIM_THRESHOLD_=1073741824",
		IsShownBy: func(s Symptoms) bool { return s.Computes && s.KernelShare > 0.25 },
	},
}, {
	Name: FetchThreads, Min: 1, Max: 256, Geometric: true, Changes: ChangesDraws, Cost: logCost(0.1),
	Extra: &Extra{
		Off: 1, Effect: "the samples of a batch are fetched side by side",
		ByHand: "give the dataset a __getitems__ that maps a ThreadPoolExecutor over the indices",
	},
}, {
	Name: InOrder, Switch: true, Changes: ChangesSamples, Argument: "in_order",
	Extra: &Extra{Off: true, On: false, Effect: "a batch that is ready overtakes a slow one"},
}}

// ExtraKnobs returns the traits of those.
func ExtraKnobs() []Traits { return slices.Clone(extraKnobs) }

// IsAdded reports whether it is feedtune's agent that gives a loader the knob.
func (t Traits) IsAdded() bool { return t.Extra != nil && t.Argument == "" }

// Symptoms are what a probe shows by the way, of where an extra knob could help.
type Symptoms struct {
	// Offers names the extra knobs that the loader takes.
	Offers []string `json:"offers,omitempty"`
	// Tensors is how many a batch brings from its worker. ReceivingShare is the part of all time in which the loop
	// takes them in.
	Tensors        int     `json:"-"`
	ReceivingShare float64 `json:"receiving_share,omitempty"`
	// These are the parts of the workers' CPU time in threads of their own, and in the kernel.
	PoolShare   float64 `json:"pool_share,omitempty"`
	KernelShare float64 `json:"kernel_share,omitempty"`
	// SlowFiles says that opening them takes a millisecond or more, and AtMostDepth that ReadAheadFiles was reached.
	SlowFiles   bool `json:"slow_files,omitempty"`
	AtMostDepth bool `json:"at_most_depth,omitempty"`
	// Computes says that the workers mostly do.
	Computes bool `json:"-"`
}

// Computes is for Symptoms, given the cores that are busy and those that the workers could fill. A batch of less CPU
// time is mostly its handover.
func Computes(busyCores, mostCores, batchesPerSecond float64) bool {
	const leastSeconds = 0.01
	return busyCores > 0.6*mostCores && busyCores > leastSeconds*batchesPerSecond
}

// Symptoms reports those. Its ReceivingShare is that of the time waited.
func (r *Recorder) Symptoms(symptoms Symptoms) { r.symptoms = symptoms }
