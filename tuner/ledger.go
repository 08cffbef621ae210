package tuner

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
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
	evidenceKey   = "feedtune.evidence"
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

// LoadOverview reads what a list shows. Of a finished study it reads no trial.
func LoadOverview(storage goptuna.Storage, name string) (overview Overview, err error) {
	id, err := storage.GetStudyIDFromName(name)
	if err != nil {
		return overview, err
	}
	if attributes, err := storage.GetStudySystemAttrs(id); err == nil && json.Unmarshal([]byte(attributes[overviewKey]), &overview) == nil {
		overview.Study = name
		return overview, nil
	}
	study, err := Load(storage, name)
	if err != nil {
		return overview, err
	}
	return study.Overview(), nil
}

// DefinitionOf reads a study's definition from its system attributes. text is that as stored, or "" if there is none.
func DefinitionOf(attributes map[string]string) (definition Definition, text string) {
	if json.Unmarshal([]byte(attributes[definitionKey]), &definition) != nil {
		return Definition{}, ""
	}
	return definition, attributes[definitionKey]
}

// Load reads a study, whether it is finished, running or was killed.
func Load(storage goptuna.Storage, name string) (*Study, error) {
	id, err := storage.GetStudyIDFromName(name)
	if err != nil {
		return nil, err
	}
	study, _, err := read(storage, id)
	if err != nil {
		return nil, fmt.Errorf("cannot read the study %q: %w", name, err)
	}
	study.Name = name
	study.conclude()
	return study, nil
}

// A BatchReader is a goptuna.Storage that gives back what a BatchStorage kept.
type BatchReader interface {
	goptuna.Storage
	GetTrialBatches(trialID int) ([]probe.Batch, error)
}

// LoadBatches returns the batch times of a configuration's latest probe, a soak aside, or none.
func LoadBatches(storage BatchReader, name string, config probe.Config) ([]probe.Batch, error) {
	id, err := storage.GetStudyIDFromName(name)
	if err != nil {
		return nil, err
	}
	frozen, err := storage.GetAllTrials(id)
	for _, stored := range slices.Backward(frozen) {
		var trial Trial
		if json.Unmarshal([]byte(stored.SystemAttrs[trialKey]), &trial) == nil && trial.usable() && trial.Phase != PhaseSoak && trial.Config.Equal(config) {
			return storage.GetTrialBatches(stored.ID)
		}
	}
	return nil, err
}

// read also returns the trials that a killed process left running.
func read(storage goptuna.Storage, id int) (*Study, []goptuna.FrozenTrial, error) {
	attributes, err := storage.GetStudySystemAttrs(id)
	if err != nil {
		return nil, nil, err
	}
	if attributes[definitionKey] == "" {
		return nil, nil, ErrNotStarted
	}
	study := &Study{Finished: attributes[finishedKey] != "", Trials: []Trial{}}
	frozen, err := storage.GetAllTrials(id)
	err = errors.Join(err,
		json.Unmarshal([]byte(attributes[definitionKey]), &study.Definition),
		json.Unmarshal([]byte(cmp.Or(attributes[evidenceKey], "{}")), &study.evidence),
		json.Unmarshal([]byte(cmp.Or(attributes[versionsKey], "{}")), &study.Versions))
	if err != nil {
		return nil, nil, err
	}
	var running []goptuna.FrozenTrial
	for _, stored := range frozen {
		if !stored.State.IsFinished() {
			running = append(running, stored)
		} else if record := stored.SystemAttrs[trialKey]; record != "" {
			var trial Trial
			if err := json.Unmarshal([]byte(record), &trial); err != nil {
				return nil, nil, err
			}
			study.Trials = append(study.Trials, trial)
		}
	}
	return study, running, nil
}

// A ledger writes one study to its storage.
type ledger struct {
	*goptuna.Study
}

// openLedger creates the study that options describe, or reads it back.
func openLedger(options Options) (ledger, *Study, error) {
	storage := options.Storage
	if storage == nil {
		storage = goptuna.NewInMemoryStorage()
	}
	stored, err := goptuna.CreateStudy(options.Name,
		goptuna.StudyOptionStorage(storage),
		goptuna.StudyOptionDirection(goptuna.StudyDirectionMaximize),
		goptuna.StudyOptionDefineSearchSpace(distributions(options.Space)),
		goptuna.StudyOptionLoadIfExists(true),
		goptuna.StudyOptionLogger(nil))
	if err != nil {
		return ledger{}, nil, err
	}
	l := ledger{stored}
	study, running, err := read(storage, l.ID)
	if errors.Is(err, ErrNotStarted) {
		study, err = &Study{Definition: options.Definition, Trials: []Trial{}}, l.define(options.Definition)
	}
	if err != nil {
		return ledger{}, nil, err
	}
	if changes := study.differences(options.Definition); len(changes) > 0 {
		return ledger{}, nil, fmt.Errorf("cannot resume the study %q: %s. Repeat its command, or choose another name",
			options.Name, strings.Join(changes, "; "))
	}
	for _, trial := range running {
		if err := l.abandon(trial.ID); err != nil {
			return ledger{}, nil, err
		}
	}
	study.Name = options.Name
	return l, study, nil
}

func (l ledger) define(definition Definition) error {
	if err := errors.Join(
		l.Storage.SetStudyDirection(l.ID, goptuna.StudyDirectionMaximize),
		l.SetSystemAttr(TargetKey, definition.Target),
		l.SetSystemAttr(FolderKey, definition.Folder),
	); err != nil {
		return err
	}
	return l.setJSON(definitionKey, definition) // last, since it marks the study as whole
}

func (l ledger) setJSON(key string, value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return l.SetSystemAttr(key, string(text))
}

// begin starts a trial whose point no sampler chose.
func (l ledger) begin(g *grid, p point) (int, error) {
	id, err := l.Storage.CreateNewTrial(l.ID)
	if err != nil || !g.inside(p) {
		return id, err
	}
	for i, knob := range g.space {
		if err := l.Storage.SetTrialParam(id, knob.Name, float64(p[i]), distribution(knob)); err != nil {
			return id, err
		}
	}
	return id, nil
}

// finish stores a trial. The state comes last: until then the trial does not count.
func (l ledger) finish(id int, trial Trial) error {
	record, err := json.Marshal(trial)
	if err != nil {
		return err
	}
	if keeper, ok := l.Storage.(BatchStorage); ok && len(trial.Batches) > 0 {
		if err := keeper.SetTrialBatches(id, trial.Batches); err != nil {
			return err
		}
	}
	state := goptuna.TrialStateFail
	if trial.Rate > 0 {
		state, err = goptuna.TrialStateComplete, l.Storage.SetTrialValue(id, trial.Rate)
		if err == nil && trial.State == Pruned { // TPE ranks pruned trials by this value
			state, err = goptuna.TrialStatePruned, l.Storage.SetTrialIntermediateValue(id, 1, trial.Rate)
		}
	}
	if err == nil {
		err = l.Storage.SetTrialSystemAttr(id, trialKey, string(record))
	}
	if err != nil {
		return err
	}
	return l.Storage.SetTrialState(id, state)
}

// abandon closes a trial that never got its result. It appears in no view.
func (l ledger) abandon(id int) error {
	if err := l.Storage.SetTrialSystemAttr(id, trialKey, ""); err != nil {
		return err
	}
	return l.Storage.SetTrialState(id, goptuna.TrialStateFail)
}

// distribution encodes a knob as an index. goptuna never draws the upper bound
// of its integer distribution, and does draw that of this one.
func distribution(knob Knob) goptuna.DiscreteUniformDistribution {
	return goptuna.DiscreteUniformDistribution{High: float64(len(knob.Values) - 1), Q: 1}
}

func distributions(space Space) map[string]any {
	all := map[string]any{}
	for _, knob := range space {
		all[knob.Name] = distribution(knob)
	}
	return all
}
