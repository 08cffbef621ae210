package studies

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/c-bata/goptuna"

	"github.com/feedtune/feedtune/internal/decide/abtest"
	"github.com/feedtune/feedtune/probe"
)

// A WholeJob adds to a study of the training loader what else takes the job's time.
type WholeJob struct {
	// The rates are training samples over all the time. Gain's interval combines the ends of those of its parts.
	Rate         float64     `json:"samples_per_second"`
	BaselineRate float64     `json:"baseline_samples_per_second"`
	Gain         abtest.Gain `json:"gain"`
	// OtherLoaders holds those with a noticeable share, such as a validation loader.
	OtherLoaders []OtherLoader `json:"other_loaders"`
}

// An OtherLoader is read between the training's batches.
type OtherLoader struct {
	Where string `json:"where"`
	// Share is its part of the job's time with the job's own settings. If Assumed, no probe met a pass, and one for
	// each epoch was counted.
	Share   float64 `json:"share"`
	Assumed bool    `json:"assumed"`
	// Study holds its trials, or is "". Settings are that study's.
	Study    string            `json:"study,omitempty"`
	Settings map[string]string `json:"settings,omitempty"`
	// Config is nil if it keeps its own settings, for the Reason given.
	Config probe.Config `json:"config"`
	Reason string       `json:"reason,omitempty"`
	// Withheld says why Config is for `run` alone, and is not exported. It is usually "".
	Withheld string `json:"withheld,omitempty"`
	// One pass takes PassSeconds with Config.
	PassSeconds         float64 `json:"pass_seconds"`
	BaselinePassSeconds float64 `json:"baseline_pass_seconds"`
}

// A Part is one use of a job's time, in seconds for each training sample with the job's own settings.
type Part struct {
	Seconds float64
	// Gain is nil if the part stays as it is.
	Gain *abtest.Gain
}

// JobOf sums the parts.
func JobOf(parts []Part) WholeJob {
	var before, after, slowest, fastest float64
	for _, part := range parts {
		gain := cmp.Or(part.Gain, &abtest.Gain{Ratio: 1, Low: 1, High: 1})
		before, after = before+part.Seconds, after+part.Seconds/gain.Ratio
		slowest, fastest = slowest+part.Seconds/gain.Low, fastest+part.Seconds/gain.High
	}
	return WholeJob{Rate: 1 / after, BaselineRate: 1 / before, Gain: abtest.Gain{
		Ratio: before / after, Low: before / slowest, High: before / fastest,
	}, OtherLoaders: []OtherLoader{}}
}

// StoreWholeJob adds it to a study, and to that study in the storage.
func StoreWholeJob(storage goptuna.Storage, study *Study, job WholeJob) error {
	id, err := storage.GetStudyIDFromName(study.Name)
	if err != nil {
		return err
	}
	text, err := json.Marshal(job)
	if err != nil {
		return fmt.Errorf("the whole job's figures: %w", err)
	}
	study.WholeJob = &job
	return storage.SetStudySystemAttr(id, wholeJobKey, string(text))
}
