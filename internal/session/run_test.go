package session

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/feedtune/feedtune/internal/decide/abtest"
	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/task/target"
	"github.com/feedtune/feedtune/internal/testing/simulate"
	"github.com/feedtune/feedtune/objectives/python"
	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/storage"
	"github.com/feedtune/feedtune/tuner"
)

func TestWhichAnswersAScriptsJobGets(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	passed, unchecked := &studies.SameTraining{Checked: true}, &studies.SameTraining{Reason: "it was slow"}
	for name, c := range map[string]struct {
		workers   int
		ratio     float64
		confirmed bool
		same      *studies.SameTraining
		applied   bool
		says      string
	}{
		"a confirmed gain":          {8, 2, true, passed, true, ""},
		"one that was not checked":  {8, 2, true, unchecked, true, ""},
		"a likely gain":             {8, 1.3, false, passed, false, "no gain was confirmed"},
		"as fast and smaller":       {2, 1, false, passed, true, ""},
		"the same, but not checked": {2, 1, false, unchecked, false, "it was slow"},
		"smaller and slower":        {2, 0.7, false, passed, false, "no gain was confirmed"},
		"its own settings":          {4, 1, false, passed, false, "it found no better settings"},
		"one without a check":       {8, 1.3, false, nil, false, "no gain was confirmed"},
	} {
		study := &studies.Study{
			Definition: studies.Definition{Defaults: probe.Config{probe.Workers: 4}, Settings: map[string]string{
				requestKey: `{"command":["python"]}`, target.ScriptKey: "{}",
			}},
			Best: &probe.Summary{Config: probe.Config{probe.Workers: c.workers}}, Baseline: &probe.Summary{},
			Gain: &abtest.Gain{Ratio: c.ratio}, GainConfirmed: c.confirmed, SameTraining: c.same,
		}
		job, err := JobOf(study, []string{"python"}, host.Info{}, python.RunOptions{})
		notes := strings.Join(job.Notes, "\n")
		if err != nil || (job.Environment != nil) != c.applied || !strings.Contains(notes, c.says) ||
			c.says == "" && len(job.Notes) > 1 {
			t.Errorf("%s: applied %v, error %v, notes %s", name, job.Environment != nil, err, notes)
		}
	}
}

func TestTheHookSaysWhatIsExactAndWhatWasChecked(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	edited := `{"file":"gone.py","digest":"0"}`
	for _, c := range []struct {
		same           *studies.SameTraining
		live           *studies.Live
		exact, checked bool
	}{
		{same: &studies.SameTraining{Checked: true}, checked: true},
		{same: &studies.SameTraining{}, exact: true},
		{same: &studies.SameTraining{Checked: true}, live: &studies.Live{}},
		{},
	} {
		settings := map[string]string{requestKey: `{"command":["python"]}`, target.ScriptKey: edited}
		study := &studies.Study{
			Definition:    studies.Definition{Settings: settings},
			Best:          &probe.Summary{Config: probe.Config{probe.Workers: 8}},
			GainConfirmed: true, SameTraining: c.same, Live: c.live,
		}
		job, err := JobOf(study, []string{"python"}, host.Info{}, python.RunOptions{Exact: c.exact})
		environment := strings.Join(job.Environment, "\n")
		want := fmt.Sprintf(`"checked":%v,"borrowed_from":""}\],.*"exact":%v`, c.checked, c.exact)
		if err != nil || !regexp.MustCompile(want).MatchString(environment) {
			t.Errorf("want %s, got %s, %v", want, environment, err)
		}
		if answers := liveAnswers(study, nil, studies.Limits{}); len(answers) != 1 || answers[0].Checked != c.checked {
			t.Errorf("%+v: a live job starts from %+v", c, answers)
		}
	}
}

func TestAStudyIsFoundWhateverItsReleaseMasked(t *testing.T) {
	typed := commandLineOf(strings.Fields("train --apikey made-up-1 --token made-up-2"))
	for stored, want := range map[string]bool{
		"train --apikey made-up-1 --token [redacted]":  true,
		"train --apikey made-up-3 --token [redacted]":  false,
		"train --apikey [redacted] --token [redacted]": true,
		"train --apikey [redacted]":                    false,
	} {
		request, _ := json.Marshal(target.Record{Shown: strings.Fields(stored)})
		if typed.isThatOf(studies.Definition{Settings: map[string]string{requestKey: string(request)}}) != want {
			t.Errorf("%s: want %v", stored, want)
		}
	}
}

func TestALiveRunDoesNotReplaceAnAnswerWithMoreKnobs(t *testing.T) {
	command, machine := []string{"python", "train.py"}, host.Info{Cores: 8}
	for knob, want := range map[string]string{probe.PinMemory: "tuned", probe.Prefetch: "live"} {
		db, err := storage.Open(filepath.Join(t.TempDir(), "db"))
		if err != nil {
			t.Fatal(err)
		}
		defer db.Close()
		definition, _ := (&Options{Request: target.Request{Command: command}}).definition()
		values := map[string]probe.Values{probe.PinMemory: {false, true}, probe.Prefetch: {2, 4}}[knob]
		definition.Space, definition.Host = studies.Space{{Name: knob, Values: values}}, machine
		loader := &simulate.Loader{Load: func(config probe.Config, _ int) time.Duration {
			return map[bool]time.Duration{
				true: 10 * time.Millisecond, false: time.Millisecond,
			}[config[knob] == values[0]]
		}}
		tuned, err := tuner.Tune(t.Context(), loader, tuner.Options{Definition: definition, Name: "tuned", Storage: db})
		if err != nil {
			t.Fatal(err)
		}
		_, _ = db.CreateNewStudy("live")
		live := &studies.Study{Name: "live", Definition: tuned.Definition, Best: tuned.Baseline, Live: &studies.Live{}}
		if err := studies.StoreLive(db, live); err != nil {
			t.Fatal(err)
		}
		if study, err := StudyOf(db, command, machine); err != nil || study.Name != want {
			t.Errorf("with %s, run takes %+v, %v", knob, study, err)
		}
	}
}
