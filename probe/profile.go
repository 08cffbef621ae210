package probe

// The stages of a loader's work.
const (
	Reading      = "reading"
	Decoding     = "decoding"
	Transforming = "transforming"
	Collating    = "collating"
)

// Stages lists the stages in the order of the data.
func Stages() []string { return []string{Reading, Decoding, Transforming, Collating} }

// A Profile is where a loader's time went, in a probe whose Request asked for it.
type Profile struct {
	// Seconds holds the time of each stage, summed over the workers.
	Seconds map[string]float64 `json:"seconds"`
	// Functions holds the user's costliest functions, the costliest first.
	Functions []Function `json:"functions,omitempty"`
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

// Work returns the seconds of all stages.
func (p Profile) Work() (seconds float64) {
	for _, stage := range Stages() {
		seconds += p.Seconds[stage]
	}
	return seconds
}

// Profile reports where the time went.
func (r *Recorder) Profile(profile Profile) { r.profile = &profile }
