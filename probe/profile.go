package probe

// The stages of a loader's work.
const (
	Reading      = "reading"
	Decoding     = "decoding"
	Transforming = "transforming"
	Collating    = "collating"
)

// The loop also waits while it takes a ready batch from its worker, and while an epoch starts.
const (
	Receiving = "receiving"
	Starting  = "epoch starts"
)

// Stages lists the stages in the order of the data.
func Stages() []string { return []string{Reading, Decoding, Transforming, Collating} }

// A Profile is where a loader's time went, in a probe whose Request asked for it.
type Profile struct {
	// Seconds holds the time of each stage, summed over the workers.
	Seconds map[string]float64 `json:"seconds"`
	// Functions holds the user's costliest functions, and Lines the lines, the costliest first.
	Functions []Function `json:"functions,omitempty"`
	Lines     []Line     `json:"lines,omitempty"`
	// CPUShare is the part of the work that ran on a core, and ReceivingShare that of the main process's time.
	CPUShare       float64 `json:"cpu_share,omitempty"`
	ReceivingShare float64 `json:"receiving_share,omitempty"`
	// SampleBytes is what a sample has in its batch. HasByteFloats says that it holds floats that could be bytes.
	SampleBytes   float64 `json:"sample_bytes,omitempty"`
	HasByteFloats bool    `json:"has_byte_floats,omitempty"`
	// WorkersIdle is the share of the workers' time without work, and MainBusy the
	// share of the main process's time in which it worked on the batches.
	WorkersIdle float64 `json:"workers_idle"`
	MainBusy    float64 `json:"main_busy"`
	// PoolShare is the share of the workers' CPU time that went to threads of their own.
	PoolShare float64 `json:"pool_share"`
}

// A Function is one of the user's, with the libraries that it calls.
type Function struct {
	Name string `json:"name"`
	// Share is of all the loader's work.
	Share float64 `json:"share"`
}

// A Line is one of the user's, with the libraries that it calls.
type Line struct {
	Where  string `json:"where"`
	Source string `json:"source"`
	// Share is of all the loader's work, and CPUShare of its CPU time. It reads SampleBytes for each sample.
	Share       float64 `json:"share"`
	CPUShare    float64 `json:"cpu_share"`
	SampleBytes float64 `json:"sample_bytes"`
	// SameFile is one that it reads for every sample, or "".
	SameFile string `json:"same_file,omitempty"`
}

// Work returns the seconds of all stages.
func (p Profile) Work() (seconds float64) {
	for _, stage := range Stages() {
		seconds += p.Seconds[stage]
	}
	return seconds
}

// Profile reports where the time went.
func (r *Recorder) Profile(profile Profile) { r.profile = &profile }
