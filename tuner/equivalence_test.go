package tuner_test

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/feedtune/feedtune/internal/decide/equivalence"
	"github.com/feedtune/feedtune/internal/output/export"
	"github.com/feedtune/feedtune/internal/output/view"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/testing/simulate"
	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/tuner"
)

// flawedData shows its faults from a number of workers on.
type flawedData struct {
	*simulate.Loader
	faults []string
	from   int
	// isOpen says that its probes show nothing, and unchecked why a check does not either.
	isOpen, epochsUnseen bool
	unchecked            string
	asked                int
}

func (*flawedData) Abilities() probe.Abilities { return probe.Abilities{Compare: true} }

func (f *flawedData) comparisonOf(config probe.Config) probe.Comparison {
	found := probe.Comparison{Samples: 96, IsShown: !f.isOpen, AnyWorkers: !f.isOpen, EpochsUnseen: f.epochsUnseen}
	if config.Int(probe.Workers) >= f.from {
		found.Faults = f.faults
	}
	return found
}

func (f *flawedData) Run(ctx context.Context, request probe.Request, recorder *probe.Recorder) error {
	recorder.Comparison(f.comparisonOf(request.Config))
	return f.Loader.Run(ctx, request, recorder)
}

func (f *flawedData) Compare(_ context.Context, request probe.Request, _ probe.Plan) (probe.Comparison, error) {
	f.asked++
	found := f.comparisonOf(request.Config)
	found.IsShown, found.Unchecked = f.unchecked == "", f.unchecked
	return found, nil
}

func optionsFrom(workers int, persistent bool) tuner.Options {
	o := options(8, 1)
	o.Space[2].Values = probe.Values{16}
	o.Space = append(o.Space, studies.Knob{Name: probe.PersistentWorkers, Values: probe.Values{false, true}})
	o.Defaults[probe.Workers], o.Defaults[probe.PersistentWorkers] = workers, persistent
	return o
}

func TestSettingsThatChangeTheSamplesAreNeverTheAnswer(t *testing.T) {
	for _, c := range []struct {
		faults        string
		from, own     int
		ownPersistent bool
		// want is the answer's workers, with a + for persistent ones and a - for others, where that is bound.
		want, code, text string
	}{
		{"", 2, 0, false, "8", "", ""},
		{"shared_state", 2, 0, false, "0", equivalence.SharedState, "x the answer's rate"},
		{"shared_state", 2, 4, false, "0", equivalence.SharedState, "your own settings (workers=4"},
		{"raises_in_worker", 2, 0, false, "0", equivalence.SharedState, "LMDB"},
		{"raises_in_worker", 2, 2, false, "8", "", ""},
		{"draws_in_epochs draws_in_workers", 2, 0, false, "0 1+", equivalence.RepeatedDraws, "worker_init_fn"},
		{"draws_in_epochs", 2, 2, true, "8+", equivalence.RepeatedDraws, "in every epoch"},
		{"in_place", 2, 2, false, "8-", equivalence.ChangedInPlace, ".copy()"},
		{"in_place", 2, 0, false, "0", equivalence.ChangedInPlace, "your own settings"},
		{"loop_between_epochs", 3, 2, false, "8- 2-", equivalence.DatasetChanges, "between epochs"},
		{"loop_within_epoch", 3, 0, false, "0", equivalence.DatasetChanges, "within an epoch"},
		{"history", 0, 0, false, "0", equivalence.WorkerDependent, "loaded before it"},
		{"changes_state", 2, 0, false, "0", equivalence.WorkerDependent, "changes a state"},
		{"unsplit", 1, 0, false, "0 1", equivalence.UnshardedStream, "num_workers"},
		{"steered_sampler", 0, 0, false, "0", equivalence.DatasetChanges, "runs ahead"},
		{"worker_count", 3, 2, false, "2", equivalence.WorkerDependent, "x the answer's rate"},
	} {
		o := optionsFrom(c.own, c.ownPersistent)
		o.Storage = database(t)
		loader := &flawedData{Loader: onCores(8), faults: strings.Fields(c.faults), from: c.from}
		tune(t, loader, o)
		study, err := tuner.Load(o.Storage, "study")
		if err != nil {
			t.Fatal(err)
		}
		workers, sign := probe.Text(study.Best.Config[probe.Workers]), "-"
		if study.Best.Config[probe.PersistentWorkers] == true {
			sign = "+"
		}
		if wanted := strings.Fields(c.want); !slices.Contains(wanted, workers) &&
			!slices.Contains(wanted, workers+sign) || !study.Finished {
			t.Errorf("%+v: the answer is %s", c, study.Best.Config)
		}
		if c.code != "" && (study.Warnings[0].Code != c.code || !strings.Contains(study.Warnings[0].Message, c.text)) {
			t.Errorf("%+v: the warnings are %v", c, study.Warnings)
		}
		if loader.asked > 0 || study.Seconds > tuner.DefaultBudget.Seconds()+1 {
			t.Errorf("%+v: %d checks beside the probes, in %.0f s", c, loader.asked, study.Seconds)
		}
		if line := view.SameTraining(study); c.faults == "" &&
			(!strings.HasPrefix(line, "Same training: checked on ") || len(study.Warnings) > 0) {
			t.Errorf("it says %q, with the warnings %v", line, study.Warnings)
		}
	}
}

func TestAFaultInEveryAllowedConfigurationLeavesNoAnswer(t *testing.T) {
	o := optionsFrom(0, false)
	o.Space[0].Values = probe.Values{2, 4}
	_, err := tuner.Tune(t.Context(), &flawedData{Loader: onCores(8), faults: []string{"shared_state"}}, o)
	if !errors.Is(err, tuner.ErrNoAnswer) || !strings.Contains(err.Error(), "without shared_state") {
		t.Errorf("got %v", err)
	}
}

func TestAWinnerThatItsProbesLeaveOpenIsChecked(t *testing.T) {
	loader := &flawedData{Loader: onCores(8), isOpen: true}
	if study := tune(t, loader, optionsFrom(0, false)); loader.asked != 1 || !study.SameTraining.Checked ||
		study.Best.Config.InProcess() {
		t.Errorf("after %d checks: %s, %+v", loader.asked, study.Best.Config, study.SameTraining)
	}
}

func TestSettingsThatCannotBeCheckedAreNeverTheAnswer(t *testing.T) {
	study := tune(t, &flawedData{Loader: onCores(8), isOpen: true, unchecked: "it hangs"}, optionsFrom(0, false))
	first := study.Warnings[0]
	if !study.Best.Config.InProcess() || first.Code != equivalence.Unchecked ||
		!strings.Contains(first.Message, "it hangs") {
		t.Errorf("the answer is %s, with the warnings %v", study.Best.Config, study.Warnings)
	}
}

func TestWorkersPersistOnlyIfAnEpochWasSeenToEnd(t *testing.T) {
	o := optionsFrom(2, true)
	study := tune(t, &flawedData{Loader: onCores(8), epochsUnseen: true}, o)
	if best := study.Best.Config; best[probe.PersistentWorkers] != true || best.Int(probe.Workers) <= 2 {
		t.Errorf("the answer is %s", best)
	}
}

func TestAStudyThatEndsBeforeItsCheckExportsTheOwnSettings(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	o := optionsFrom(0, false)
	o.Progress = func(p tuner.Progress) {
		if p.Done && p.Leader.Int(probe.Workers) > 0 {
			cancel()
		}
	}
	study, err := tuner.Tune(ctx, &flawedData{Loader: onCores(8), isOpen: true}, o)
	if err != nil || study.Best.Config.InProcess() || study.SameTraining.Checked {
		t.Fatalf("got %v and %+v", err, study)
	}
	for _, format := range export.Formats() {
		got, err := export.Answer(study, format, "")
		if format == "csv" || format == "optuna" {
			continue
		}
		if err != nil || len(got.Notes) == 0 || !regexp.MustCompile(`(?i)workers\W*0|-j\W*0`).Match(got.Data) {
			t.Errorf("%s: %v, %q and %s", format, err, got.Notes, got.Data)
		}
	}
	if text := view.Study(study); !strings.Contains(text, "not shown for workers") ||
		strings.Contains(text, "Change workers") {
		t.Errorf("it says %s", text)
	}
}
