package tuner_test

import (
	"encoding/json"
	"errors"
	"reflect"
	"testing"
	"time"

	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/tuner"
)

func open(t *testing.T, subject tuner.Subject, o tuner.Options) *tuner.Tuner {
	t.Helper()
	opened, err := tuner.Open(t.Context(), subject, o)
	if err != nil {
		t.Fatal(err)
	}
	return opened
}

func TestAskingAndTellingGivesTheStudyThatTuneDoes(t *testing.T) {
	o := options(4, 3)
	o.Created = time.Unix(1, 0)
	want, _ := json.Marshal(tune(t, onCores(4), o))

	loader := onCores(4)
	opened := open(t, tuner.Subject{Now: loader.Now}, o)
	for proposal, more := opened.Ask(); more; proposal, more = opened.Ask() {
		if again, _ := opened.Ask(); !reflect.DeepEqual(again, proposal) {
			t.Fatalf("it asked for %+v, and then for %+v", proposal, again)
		}
		if err := opened.Tell(probe.Measure(t.Context(), loader, proposal.Request, proposal.Plan)); err != nil {
			t.Fatal(err)
		}
	}
	study, err := opened.Close()
	if got, _ := json.Marshal(study); err != nil || string(got) != string(want) {
		t.Errorf("got %s, %v\nwant %s", got, err, want)
	}
}

func TestACallerMayTellRatesOfItsOwn(t *testing.T) {
	var now time.Duration
	o := options(4, 1)
	o.Space, o.Defaults = studies.Space{{Name: probe.Workers, Values: probe.Values{1, 2, 4, 8}}}, nil
	opened := open(t, tuner.Subject{Now: func() time.Duration { return now }}, o)
	for proposal, more := opened.Ask(); more; proposal, more = opened.Ask() {
		now += time.Second
		rate := 100 * float64(min(4, proposal.Request.Config.Int(probe.Workers)))
		if err := opened.Tell(probe.Measurement{Rate: rate, WindowSeconds: 1, WaitShare: 1}, nil); err != nil {
			t.Fatal(err)
		}
	}
	if study, err := opened.Close(); err != nil || study.Best.Config.Int(probe.Workers) != 4 || !study.GainConfirmed {
		t.Errorf("best %+v, error %v", study.Best, err)
	}
}

func TestAProbeThatIsNeverToldLeavesNoTrial(t *testing.T) {
	o := options(4, 1)
	o.Storage = database(t)
	opened := open(t, tuner.Subject{}, o)
	if opened.Tell(probe.Measurement{Rate: 1}, nil) == nil {
		t.Error("it took a measurement that it had not asked for")
	}
	first, _ := opened.Ask()
	if study, err := opened.Close(); !errors.Is(err, tuner.ErrNoAnswer) || len(study.Trials) > 0 {
		t.Errorf("%d trials, error %v", len(study.Trials), err)
	}
	if _, more := opened.Ask(); more {
		t.Error("it asked after it was closed")
	}

	opened = open(t, tuner.Subject{}, o)
	if again, _ := opened.Ask(); !reflect.DeepEqual(again, first) {
		t.Errorf("the resume asked for %+v, want %+v", again, first)
	}
	ended := errors.New("the job ended")
	told := opened.Tell(probe.Measurement{}, ended)
	_, more := opened.Ask()
	if _, err := opened.Close(); more || !errors.Is(told, ended) || !errors.Is(err, ended) {
		t.Errorf("more: %v; Tell gave %v, and Close %v", more, told, err)
	}
}
