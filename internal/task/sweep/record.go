package sweep

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/feedtune/feedtune/internal/base/redact"
	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/storage"
)

// The system attributes of a cell's study. None is ever rewritten, so that a merge can tell which copy is further.
const (
	// NameKey holds the sweep's name as plain text.
	NameKey = "feedtune.sweep"
	cellKey = "feedtune.cell"
	// outcomeKey is followed by the number of the try, and holds its error or "".
	outcomeKey = "feedtune.outcome."
)

// A Record places a study in a sweep. It is stored before the study starts.
type Record struct {
	Sweep string `json:"sweep"`
	Label string `json:"label"`
	// Digest changes with anything that is measured, but not with the budget or the seed.
	Digest string `json:"digest"`
	// Machine is the whole node, whatever share of it the cell had.
	Machine host.Info `json:"machine"`
	Created time.Time `json:"created"`
}

func (c Cell) digest() string {
	flags := slices.DeleteFunc(slices.Clone(c.Flags), func(word string) bool {
		return strings.HasPrefix(word, "--seed=")
	})
	return fmt.Sprintf("%.6x",
		sha256.Sum256(fmt.Appendf(nil, "%q %d", redact.Named(slices.Concat(flags, c.Arguments)), c.Cores)))
}

// Enrol stores a record under a new study's name.
func Enrol(db *storage.DB, study string, record Record) error {
	id, err := db.EnsureStudy(study)
	if err != nil {
		return err
	}
	text, _ := json.Marshal(record) // of plain values
	if err := db.SetStudySystemAttr(id, NameKey, record.Sweep); err != nil {
		return err
	}
	return db.SetStudySystemAttr(id, cellKey, string(text))
}

// Conclude stores how a try at a cell ended: with "", or with its error.
func Conclude(db *storage.DB, study, failure string) error {
	e, err := readEntry(db, study)
	if err != nil {
		return err
	}
	return db.SetStudySystemAttr(e.id, fmt.Sprint(outcomeKey, e.tries+1), failure)
}

// An entry is a study as a sweep sees it. One that `tune` made has no Sweep, and its target as its Label.
type entry struct {
	Record
	id       int
	study    string
	isMerged bool
	tries    int
	failure  string
}

func (e entry) isDone() bool { return e.tries > 0 && e.failure == "" }

func readEntry(db *storage.DB, study string) (entry, error) {
	id, attributes, err := db.SystemAttrsOf(study)
	e := entry{id: id, study: study, isMerged: attributes[storage.MergedKey] != ""}
	if err != nil || attributes[cellKey] == "" {
		if definition, text := studies.DefinitionOf(attributes); text != "" {
			e.Record, e.tries = recordOf(definition), 1
		}
		return e, err
	}
	for {
		failure, tried := attributes[fmt.Sprint(outcomeKey, e.tries+1)]
		if !tried {
			return e, json.Unmarshal([]byte(attributes[cellKey]), &e.Record)
		}
		e.tries, e.failure = e.tries+1, failure
	}
}

func recordOf(definition studies.Definition) Record {
	label := definition.Target
	if definition.Ranks > 1 {
		label += fmt.Sprint(" ranks=", definition.Ranks)
	}
	if definition.Step > 0 {
		label += fmt.Sprint(" step=", definition.Step)
	}
	if definition.Goal != studies.GoalFastest {
		label += " goal=" + definition.Goal
	}
	return Record{Label: label, Machine: definition.Host, Created: definition.Created}
}

// entries returns the studies of one sweep, or with "" all studies, the latest first.
func entries(db *storage.DB, sweep string) ([]entry, error) {
	key := NameKey
	if sweep == "" {
		key = ""
	}
	names, err := db.LatestStudies(key, sweep, -1)
	var all []entry
	for _, name := range names {
		e, err := readEntry(db, name)
		if err != nil {
			return nil, err
		}
		if e.Label != "" {
			all = append(all, e)
		}
	}
	return all, err
}

// Describe is the storage.Describer of feedtune's studies.
func Describe(attributes map[string]string) (birth, machine string) {
	definition, text := studies.DefinitionOf(attributes)
	record := Record{Machine: definition.Host}
	_ = json.Unmarshal([]byte(attributes[cellKey]), &record) // most studies have none
	return cmp.Or(attributes[cellKey], text), record.Machine.Hostname
}

// IsOneOfMany reports whether a study belongs to a sweep, or came from another database.
func IsOneOfMany(db *storage.DB, study string) bool {
	e, err := readEntry(db, study)
	return err == nil && (e.Sweep != "" || e.isMerged)
}
