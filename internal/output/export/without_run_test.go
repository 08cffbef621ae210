package export

import (
	"fmt"
	"strings"
	"testing"

	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/task/target"
	"github.com/feedtune/feedtune/probe"
)

func TestTheAnswerSaysWhatRunCannotGive(t *testing.T) {
	const found = `{"stream": %t, "trainer": {"keywords": {"workers": "num_workers", "persistent_workers": ` +
		`"persistent"}}}`
	for _, c := range []struct {
		isStream bool
		own      int
		ending   string
	}{
		{false, 0, "persistent=True."},
		{false, 2, "Only this edit sets persistent_workers, which `feedtune run` cannot validate."},
		{true, 0, "if each repeats the first."},
		{true, 2, "Only this edit sets workers and persistent_workers, which `feedtune run` cannot validate."},
	} {
		study := &studies.Study{
			Best: &probe.Summary{Config: probe.Config{probe.Workers: 8, probe.PersistentWorkers: true}},
		}
		study.Defaults = probe.Config{probe.Workers: c.own, probe.PersistentWorkers: false}
		study.Settings = map[string]string{target.ScriptKey: fmt.Sprintf(found, c.isStream)}
		if text := WithoutRun(study); !strings.HasSuffix(text, c.ending+"\n") {
			t.Errorf("%+v: %s", c, text)
		}
	}
}
