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
	// those of the consumer's time: "waiting" and "step". "receiving" and "epoch starts" are parts of the wait.
	Split     map[string]float64 `json:"split"`
	Functions []probe.Function   `json:"functions,omitempty"`
	// Ceiling is the step's own rate. LeftToGain is that over the answer's, and
	// CoresNeeded what it would take. All are 0 where there is no step.
	Ceiling     float64 `json:"ceiling_samples_per_second,omitempty"`
	LeftToGain  float64 `json:"left_to_gain,omitempty"`
	CoresNeeded float64 `json:"cores_needed,omitempty"`
	// Lines holds the user's costliest, the costliest first. Each of the Waste has its remedy.
	Lines []CostlyLine    `json:"lines,omitempty"`
	Waste []probe.Warning `json:"waste,omitempty"`

	// These are for a live run. Loader is set if it is another than the study's.
	Loader          string    `json:"loader,omitempty"`
	SlowRank        *SlowRank `json:"slow_rank,omitempty"`
	WorkersRuledOut string    `json:"workers_ruled_out,omitempty"`
	CacheRuledOut   string    `json:"cache_ruled_out,omitempty"`
}

// A CostlyLine has that Share of the loader's work. Without it the job would have Gain times the rate.
type CostlyLine struct {
	Where  string  `json:"where"`
	Source string  `json:"source"`
	Share  float64 `json:"share"`
	Gain   float64 `json:"gain"`
	// Waste is the code of a kind that it shows, or "".
	Waste string `json:"waste,omitempty"`
}

// A SlowRank keeps the others waiting for its gradients.
type SlowRank struct {
	Rank          int     `json:"rank"`
	WaitShare     float64 `json:"wait_share"`
	NextWaitShare float64 `json:"next_wait_share"`
}

// A Share is a named part of a whole.
type Share struct {
	Name  string
	Share float64
}

// TimeSplit shares all of the job's time out, with the wait for loading by its stages. It is nil without a profile.
func (d *Diagnosis) TimeSplit() []Share {
	if _, isProfiled := d.Split[probe.Reading]; !isProfiled {
		return nil
	}
	shares := []Share{{"step", d.Split["step"]}}
	loading := max(0, d.Split["waiting"]-d.Split[probe.Receiving]-d.Split[probe.Starting])
	for _, stage := range probe.Stages() {
		shares = append(shares, Share{stage, loading * d.Split[stage]})
	}
	return append(shares, Share{probe.Receiving, d.Split[probe.Receiving]},
		Share{probe.Starting, d.Split[probe.Starting]})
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
