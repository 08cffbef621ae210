package session

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/feedtune/feedtune/internal/decide/abtest"
	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/task/target"
	"github.com/feedtune/feedtune/probe"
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
		"smaller and slower":        {2, 0.7, false, passed, false, "not both as fast and smaller"},
		"its own settings":          {4, 1, false, passed, false, "own settings were the answer"},
		"from an earlier release":   {8, 1.3, false, nil, true, ""},
	} {
		study := &studies.Study{
			Definition: studies.Definition{Defaults: probe.Config{probe.Workers: 4}, Settings: map[string]string{requestKey: `{"command":["python"]}`, target.ScriptKey: "{}"}},
			Best:       &probe.Summary{Config: probe.Config{probe.Workers: c.workers}}, Baseline: &probe.Summary{},
			Gain: &abtest.Gain{Ratio: c.ratio}, GainConfirmed: c.confirmed, SameTraining: c.same,
		}
		job, err := JobOf(study, []string{"python"}, host.Info{}, false)
		notes := strings.Join(job.Notes, "\n")
		if err != nil || (job.Environment != nil) != c.applied || !strings.Contains(notes, c.says) || c.says == "" && len(job.Notes) > 1 {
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
		job, err := JobOf(study, []string{"python"}, host.Info{}, c.exact)
		environment := strings.Join(job.Environment, "\n")
		want := fmt.Sprintf(`"checked":%v}],"exact":%v`, c.checked, c.exact)
		if err != nil || !strings.Contains(environment, want) {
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
