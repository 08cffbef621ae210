package session

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/task/live"
	"github.com/feedtune/feedtune/internal/task/target"
	"github.com/feedtune/feedtune/objectives/python"
	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/storage"
)

func TestALongCommandFitsItsPlanAndFindsItsStudyAgain(t *testing.T) {
	if !live.Available {
		t.Skip("--live needs Linux")
	}
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	files := []string{"python", "train.py", "--token", "made-up-secret"}
	for i := range 400 {
		files = append(files, fmt.Sprintf("data/train/shard-%06d.tar", i))
	}
	for name, command := range map[string][]string{
		"many words":    files,
		"one long word": {"python", "-c", strings.Repeat("x", 100_000), "last"},
		"many escapes":  {"python", strings.Repeat("<'", mostCommandBytes/2-8), strings.Repeat("x", 100)},
	} {
		database := filepath.Join(t.TempDir(), "studies.db")
		job, err := LiveJob(database, Options{Request: target.Request{Command: command}}, host.Info{},
			python.RunOptions{})
		if err != nil {
			t.Fatal(err)
		}
		text := strings.TrimPrefix(job.Environment[len(job.Environment)-1], "_FEEDTUNE_HOOK=")
		if len(text) > 100<<10 || strings.Contains(text, "made-up-secret") {
			t.Errorf("%s: the hook has %d bytes, or the secret", name, len(text))
		}
		var hook struct{ Tuner []string }
		var keeper liveKeeper
		if err := json.Unmarshal([]byte(text), &hook); err != nil {
			t.Fatal(err)
		}
		err = json.Unmarshal([]byte(hook.Tuner[2]), &keeper.plan)
		study := studies.Study{Definition: keeper.plan.Definition, Best: &probe.Summary{}, Live: &studies.Live{}}
		err = errors.Join(err, keeper.store(study))
		db, openErr := storage.OpenExisting(database)
		if err != nil || openErr != nil {
			t.Fatal(err, openErr)
		}
		if _, err := StudyOf(db, command, host.Info{}); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		for _, place := range []int{len(command) - 1, min(3, len(command)-1)} {
			other := slices.Clone(command)
			other[place] += "-other"
			if _, err := StudyOf(db, other, host.Info{}); !errors.Is(err, ErrNotTuned) {
				t.Errorf("%s: with another word %d, got %v", name, place, err)
			}
		}
		db.Close()
	}
}
