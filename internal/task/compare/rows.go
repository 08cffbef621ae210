package compare

import (
	"cmp"
	"encoding/json"
	"errors"
	"math"
	"slices"

	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/storage"
	"github.com/feedtune/feedtune/tuner"
)

// The system attributes of a library's study: the comparison's name as plain text, and a Record.
const nameKey, recordKey = "feedtune.comparison", "feedtune.library"

// A Record is what a library's study does not say.
type Record struct {
	Library    string `json:"library"`
	Comparison string `json:"comparison"`
	// Conditions names the data and the modes.
	Conditions string     `json:"conditions"`
	Conversion Conversion `json:"conversion"`
	// EpochSamples is what one pass delivers, after the filter.
	EpochSamples int `json:"epoch_samples,omitempty"`
	// Error says why it has no answer.
	Error string `json:"error,omitempty"`
}

// StudyName returns the name of the library's study.
func (r Record) StudyName() string { return r.Comparison + "/" + r.Library }

// Store adds the record to its study, which need not have begun.
func (r Record) Store(db *storage.DB) error {
	id, err := db.EnsureStudy(r.StudyName())
	if err != nil {
		return err
	}
	text, _ := json.Marshal(r) // of plain values
	return errors.Join(db.SetStudySystemAttr(id, recordKey, string(text)),
		db.SetStudySystemAttr(id, nameKey, r.Comparison))
}

// RecordOf returns the record of a study, whose Comparison is "" if it is of none.
func RecordOf(db *storage.DB, study string) (r Record) {
	if _, attributes, err := db.SystemAttrsOf(study); err == nil {
		_ = json.Unmarshal([]byte(attributes[recordKey]), &r) // most studies have none
	}
	return r
}

// A Row is a library's study, which is empty if it never began.
type Row struct {
	Record
	// Rank is 0 without an answer.
	Rank int `json:"rank"`
	// TwoEpochsSeconds is the predicted time of a job of two epochs, from the factory's call on.
	TwoEpochsSeconds float64 `json:"two_epochs_seconds,omitempty"`
	*studies.Study
}

// Load returns the rows of a comparison, the fastest first. There are none for an unknown name.
func Load(db *storage.DB, comparison string) ([]Row, error) {
	names, err := db.LatestStudies(nameKey, comparison, -1)
	var rows []Row
	for _, name := range slices.Backward(names) {
		study, err := tuner.Load(db, name)
		if errors.Is(err, studies.ErrNotStarted) {
			study = &studies.Study{Name: name, Warnings: []probe.Warning{}, Trials: []studies.Trial{}}
		} else if err != nil {
			return nil, err
		}
		rows = append(rows, Row{Record: RecordOf(db, name), Study: study})
		rows[len(rows)-1].predict()
	}
	rank(rows)
	return rows, err
}

// rank lets a library share the rank above unless it can be told from one that has it.
func rank(rows []Row) {
	rate := func(r Row) float64 { return cmp.Or(r.Best, &probe.Summary{}).Rate }
	slices.SortStableFunc(rows, func(a, b Row) int { return cmp.Compare(rate(b), rate(a)) })
	first := 0
	for i := 0; i < len(rows) && rows[i].Best != nil; i++ {
		if slices.ContainsFunc(rows[first:i], func(above Row) bool { return isFaster(above.Best, rows[i].Best) }) {
			first = i
		}
		rows[i].Rank = first + 1
	}
}

// isFaster joins the two intervals into one for the ratio.
func isFaster(a, b *probe.Summary) bool {
	return math.Log(a.Rate/b.Rate) > math.Hypot(math.Log(a.Rate/a.Low), math.Log(b.High/b.Rate))
}
