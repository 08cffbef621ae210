package studies

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/c-bata/goptuna"

	"github.com/feedtune/feedtune/probe"
)

// The keys of the system attributes that hold a study. Their values are stored
// in users' databases, so they may gain fields and must lose none.
const (
	// TargetKey and FolderKey hold plain text, so that a Storage can look studies up by them.
	TargetKey = "feedtune.target"
	FolderKey = "feedtune.folder"

	definitionKey = "feedtune.definition"
	versionsKey   = "feedtune.versions"
	finishedKey   = "feedtune.finished"
	overviewKey   = "feedtune.overview"
	profileKey    = "feedtune.evidence"
	checksKey     = "feedtune.checks"
	stagesKey     = "feedtune.stages"
	extraKey      = "feedtune.further"
	wholeJobKey   = "feedtune.whole_job"
	liveKey       = "feedtune.live"
	trialKey      = "feedtune.trial"
)

// ErrNotStarted means that a study's name is taken but nothing else was stored.
var ErrNotStarted = errors.New("it was interrupted before it began; run feedtune tune again")

// A BatchStorage is a goptuna.Storage that also keeps each trial's batch times.
type BatchStorage interface {
	SetTrialBatches(trialID int, batches []probe.Batch) error
}

// A LockingStorage is a goptuna.Storage that lets one process at a time run a study.
type LockingStorage interface {
	LockStudy(name string) (unlock func(), err error)
}

// A BatchReader is a goptuna.Storage that gives back what a BatchStorage kept.
type BatchReader interface {
	goptuna.Storage
	GetTrialBatches(trialID int) ([]probe.Batch, error)
}

// A Store writes one study to its storage.
type Store struct {
	*goptuna.Study
}

// Open creates a study, or reads it back. Without a storage it is kept in memory.
func Open(storage goptuna.Storage, name string, definition Definition) (Store, *Study, error) {
	if storage == nil {
		storage = goptuna.NewInMemoryStorage()
	}
	stored, err := goptuna.CreateStudy(name,
		goptuna.StudyOptionStorage(storage),
		goptuna.StudyOptionDirection(goptuna.StudyDirectionMaximize),
		goptuna.StudyOptionLoadIfExists(true),
		goptuna.StudyOptionLogger(nil))
	if err != nil {
		return Store{}, nil, err
	}
	s := Store{stored}
	study, running, err := read(storage, s.ID)
	if errors.Is(err, ErrNotStarted) {
		study, err = &Study{Definition: definition, Trials: []Trial{}}, s.define(definition)
	}
	if err != nil {
		return Store{}, nil, err
	}
	if changes := study.differences(definition); len(changes) > 0 {
		return Store{}, nil, fmt.Errorf("cannot resume the study %q: %s. Repeat its command, or choose another name",
			name, strings.Join(changes, "; "))
	}
	for _, trial := range running {
		if err := s.Abandon(trial.ID); err != nil {
			return Store{}, nil, err
		}
	}
	study.Name = name
	return s, study, nil
}

func (s Store) define(definition Definition) error {
	if err := errors.Join(
		s.Storage.SetStudyDirection(s.ID, goptuna.StudyDirectionMaximize),
		s.SetSystemAttr(TargetKey, definition.Target),
		s.SetSystemAttr(FolderKey, definition.Folder),
	); err != nil {
		return err
	}
	return s.setJSON(definitionKey, definition) // last, since it marks the study as whole
}

func (s Store) setJSON(key string, value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return s.SetSystemAttr(key, string(text))
}

// SaveLog stores all of the study that is neither a trial nor derived.
func (s Store) SaveLog(study *Study) error {
	stored, err := s.Storage.GetStudySystemAttrs(s.ID)
	parts := study.parts()
	parts[versionsKey] = study.Versions
	for _, key := range slices.Sorted(maps.Keys(parts)) {
		if text, _ := json.Marshal(parts[key]); err == nil && string(text) != stored[key] {
			err = s.setJSON(key, parts[key])
		}
	}
	return err
}

// SetFinished marks the study. What a list shows of it is stored only once it is closed.
func (s Store) SetFinished(study *Study, isFinished bool) error {
	study.Finished = isFinished
	return s.SetSystemAttr(finishedKey, map[bool]string{true: "true"}[isFinished])
}

// SetOverview stores what a list shows or, with nil, has that read from the trials.
func (s Store) SetOverview(overview *Overview) error {
	if overview == nil {
		return s.SetSystemAttr(overviewKey, "")
	}
	return s.setJSON(overviewKey, overview)
}

// Begin adds a trial that is running.
func (s Store) Begin() (goptuna.Trial, error) {
	id, err := s.Storage.CreateNewTrial(s.ID)
	return goptuna.Trial{Study: s.Study, ID: id}, err
}

// Finish stores a trial. The state comes last: until then the trial does not count.
func (s Store) Finish(id int, trial Trial) error {
	record, err := json.Marshal(trial)
	if err != nil {
		return err
	}
	if keeper, ok := s.Storage.(BatchStorage); ok && len(trial.Batches) > 0 {
		if err := keeper.SetTrialBatches(id, trial.Batches); err != nil {
			return err
		}
	}
	state := goptuna.TrialStateFail
	if trial.Rate > 0 {
		state, err = goptuna.TrialStateComplete, s.Storage.SetTrialValue(id, trial.Rate)
		if err == nil && trial.State == Pruned { // TPE ranks pruned trials by this value
			state, err = goptuna.TrialStatePruned, s.Storage.SetTrialIntermediateValue(id, 1, trial.Rate)
		}
	}
	if err == nil {
		err = s.Storage.SetTrialSystemAttr(id, trialKey, string(record))
	}
	if err != nil {
		return err
	}
	return s.Storage.SetTrialState(id, state)
}

// Abandon closes a trial that never got its result. It appears in no view.
func (s Store) Abandon(id int) error {
	if err := s.Storage.SetTrialSystemAttr(id, trialKey, ""); err != nil {
		return err
	}
	return s.Storage.SetTrialState(id, goptuna.TrialStateFail)
}
