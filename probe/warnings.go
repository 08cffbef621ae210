package probe

// A Warning travels with a result. Its message gives a cause and a remedy.
type Warning struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

// The codes of the warnings on one probe.
const (
	// NotSteady is for a rate that was still changing.
	NotSteady = "not_steady"
	// Stalled is for a probe that ran out of time while the loader stood still.
	Stalled = "stalled"
	// Overruled is for a library that used other values than it was given.
	Overruled = "overruled"
	// AmbiguousBatch is for a batch whose samples can be counted in several ways.
	AmbiguousBatch = "ambiguous_batch"
	// OtherStudy says that another feedtune measured at the same time.
	OtherStudy = "other_study"
)

// CommonWarnings returns a warning of each code that at least half of the probes carry.
func CommonWarnings(probes []Measurement) []Warning {
	var common []Warning
	counts := map[string]int{}
	for _, m := range probes {
		for _, warning := range m.Warnings {
			counts[warning.Code]++
			if counts[warning.Code] == (len(probes)+1)/2 {
				common = append(common, warning)
			}
		}
	}
	return common
}
