package tuner

import (
	"encoding/json"
	"errors"
	"fmt"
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
	furtherKey    = "feedtune.further"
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

// A store writes one study to its storage.
type store struct {
	*goptuna.Study
}

// openStore creates the study that options describe, or reads it back.
func openStore(options Options) (store, *Study, error) {
	storage := options.Storage
	if storage == nil {
		storage = goptuna.NewInMemoryStorage()
	}
	stored, err := goptuna.CreateStudy(options.Name,
		goptuna.StudyOptionStorage(storage),
		goptuna.StudyOptionDirection(goptuna.StudyDirectionMaximize),
		goptuna.StudyOptionLoadIfExists(true),
		goptuna.StudyOptionLogger(nil))
	if err != nil {
		return store{}, nil, err
	}
	s := store{stored}
	study, running, err := read(storage, s.ID)
	if errors.Is(err, ErrNotStarted) {
		study, err = &Study{Definition: options.Definition, Trials: []Trial{}}, s.define(options.Definition)
	}
	if err != nil {
		return store{}, nil, err
	}
	if changes := study.differences(options.Definition); len(changes) > 0 {
		return store{}, nil, fmt.Errorf("cannot resume the study %q: %s. Repeat its command, or choose another name",
			options.Name, strings.Join(changes, "; "))
	}
	for _, trial := range running {
		if err := s.abandon(trial.ID); err != nil {
			return store{}, nil, err
		}
	}
	study.Name = options.Name
	return s, study, nil
}

func (s store) define(definition Definition) error {
	if err := errors.Join(
		s.Storage.SetStudyDirection(s.ID, goptuna.StudyDirectionMaximize),
		s.SetSystemAttr(TargetKey, definition.Target),
		s.SetSystemAttr(FolderKey, definition.Folder),
	); err != nil {
		return err
	}
	return s.setJSON(definitionKey, definition) // last, since it marks the study as whole
}

func (s store) setJSON(key string, value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return s.SetSystemAttr(key, string(text))
}

func (s store) begin() (goptuna.Trial, error) {
	id, err := s.Storage.CreateNewTrial(s.ID)
	return goptuna.Trial{Study: s.Study, ID: id}, err
}

// finish stores a trial. The state comes last: until then the trial does not count.
func (s store) finish(id int, trial Trial) error {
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

// abandon closes a trial that never got its result. It appears in no view.
func (s store) abandon(id int) error {
	if err := s.Storage.SetTrialSystemAttr(id, trialKey, ""); err != nil {
		return err
	}
	return s.Storage.SetTrialState(id, goptuna.TrialStateFail)
}
