package studies

import "github.com/feedtune/feedtune/probe"

// A Fed is the answer for a job whose own settings keep its step fed.
type Fed struct {
	// WaitShare is the part of its time that the job loses to its loader.
	WaitShare float64 `json:"wait_share"`
	// EnoughWorkers would feed it too, going by the loader's own rate. It is 0 unless that is clearly fewer than it
	// has.
	EnoughWorkers int `json:"enough_workers,omitempty"`
}

// A Diagnosis says what still bounds the job with the answer's settings.
type Diagnosis struct {
	Bottleneck string `json:"bottleneck"`
	// Message gives the verdict and its remedy.
	Message string `json:"message"`
	// Weak says why the verdict may be wrong, or is "".
	Weak string `json:"weak,omitempty"`
	// Split holds the shares of the loader's work by stage, if it was profiled, and
	// those of the consumer's time: "waiting" and "step".
	Split     map[string]float64 `json:"split"`
	Functions []probe.Function   `json:"functions,omitempty"`
	// Ceiling is the step's own rate. LeftToGain is that over the answer's, and
	// CoresNeeded what it would take. All are 0 where there is no step.
	Ceiling     float64 `json:"ceiling_samples_per_second,omitempty"`
	LeftToGain  float64 `json:"left_to_gain,omitempty"`
	CoresNeeded float64 `json:"cores_needed,omitempty"`
}

// A Contribution is what one of several changed knobs gives.
type Contribution struct {
	Knob string `json:"knob"`
	// Gain is the answer's rate over that with this knob alone set back. It rests on short probes, and is 0 without
	// one.
	Gain float64 `json:"gain"`
}

// A Suggestion is a knob that would change the training, so that the user must ask for it, and what one probe of it
// showed.
type Suggestion struct {
	Knob   string       `json:"knob"`
	Config probe.Config `json:"config"`
	Rate   float64      `json:"samples_per_second"`
	// Gain is that over the answer's rate.
	Gain float64 `json:"gain"`
}

// WidestShown is the widest interval, as its high end over its low one, that is shown as a result.
const WidestShown = 2

// IsTooWide reports whether an interval says too little to be shown.
func IsTooWide(low, high float64) bool { return high > WidestShown*low }
