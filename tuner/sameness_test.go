package tuner_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/feedtune/feedtune/internal/output/view"
	"github.com/feedtune/feedtune/internal/testing/simulate"
	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/tuner"
)

// flawedData shows its faults from a number of workers on, and takes all the time that it is given.
type flawedData struct {
	*simulate.Loader
	faults []string
	from   int
	took   time.Duration
}

func (*flawedData) Abilities() probe.Abilities { return probe.Abilities{Compare: true} }

func (f *flawedData) Compare(_ context.Context, request probe.Request, plan probe.Plan) (probe.Comparison, error) {
	f.Sleep(plan.Limit)
	f.took += plan.Limit
	found := probe.Comparison{Samples: 96}
	if request.Config.Int(probe.Workers) >= f.from {
		found.Faults = f.faults
	}
	return found, nil
}

func optionsFrom(workers int, persistent bool) tuner.Options {
	o := options(8, 1)
	o.Space[2].Values = probe.Values{16}
	o.Space = append(o.Space, tuner.Knob{Name: probe.PersistentWorkers, Values: probe.Values{false, true}})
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
		{"shared_state", 2, 0, false, "0", tuner.SharedState, "x the answer's rate"},
		{"shared_state", 2, 4, false, "0", tuner.SharedState, "your own settings (workers=4"},
		{"raises_in_worker", 2, 0, false, "0", tuner.SharedState, "LMDB"},
		{"raises_in_worker", 2, 2, false, "8", "", ""},
		{"draws_in_epochs draws_in_workers", 2, 0, false, "0 1+", tuner.RepeatedDraws, "worker_init_fn"},
		{"draws_in_epochs", 2, 2, true, "8+", tuner.RepeatedDraws, "in every epoch"},
		{"in_place", 2, 2, false, "8-", tuner.ChangedInPlace, ".copy()"},
		{"in_place", 2, 0, false, "0", tuner.ChangedInPlace, "your own settings"},
		{"loop_between_epochs", 3, 2, false, "8- 2-", tuner.DatasetChanges, "between epochs"},
		{"loop_within_epoch", 3, 0, false, "0", tuner.DatasetChanges, "within an epoch"},
		{"worker_count", 3, 2, false, "2", tuner.WorkerDependent, "x the answer's rate"},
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
		if wanted := strings.Fields(c.want); !slices.Contains(wanted, workers) && !slices.Contains(wanted, workers+sign) || !study.Finished {
			t.Errorf("%+v: the answer is %s", c, study.Best.Config)
		}
		if c.code != "" && (study.Warnings[0].Code != c.code || !strings.Contains(study.Warnings[0].Message, c.text)) {
			t.Errorf("%+v: the warnings are %v", c, study.Warnings)
		}
		if loader.took == 0 || loader.took >= tuner.DefaultBudget/10 || study.Seconds > tuner.DefaultBudget.Seconds()+1 {
			t.Errorf("%+v: the checks took %s of %.0f s", c, loader.took, study.Seconds)
		}
		if line := view.SameTraining(study); c.faults == "" && (line != "Same training: checked on 192 samples." || len(study.Warnings) > 0) {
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

func TestAnAnswerThatWasNotComparedSaysSo(t *testing.T) {
	o := optionsFrom(0, false)
	o.MaxRequests = 1000
	loader := &flawedData{Loader: onCores(8)}
	if line := view.SameTraining(tune(t, loader, o)); loader.took > 0 || !strings.HasPrefix(line, "Same training: not checked, since it would make requests") {
		t.Errorf("after %s it says %q", loader.took, line)
	}
}

func TestACheckWaitsForAResumeIfTheBaselineTookTheWholeBudget(t *testing.T) {
	o := optionsFrom(0, false)
	o.Storage, o.Budget, o.HasBegun = database(t), 5*time.Second, true
	loader := &flawedData{Loader: onCores(8)}
	loader.Load = func(probe.Config, int) time.Duration { return 4 * time.Second }
	if tune(t, loader, o); loader.took > 0 {
		t.Errorf("a check ran for %s past the budget", loader.took)
	}
	o.Budget = 10 * time.Minute
	if same := tune(t, loader, o).SameTraining; same == nil || !same.Checked {
		t.Errorf("after the resume: %+v", same)
	}
}
