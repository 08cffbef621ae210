package storage

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/c-bata/goptuna"
	"golang.org/x/sync/errgroup"
	"pgregory.net/rapid"

	"github.com/feedtune/feedtune/internal/testing/testenv"
	"github.com/feedtune/feedtune/probe"
)

func TestMain(m *testing.M) { os.Exit(testenv.Main(m)) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func fresh(t *testing.T) *DB {
	db := must(Open(filepath.Join(t.TempDir(), "new folder", "what?#%20.db")))
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func TestAStudyReadsBackAsFromGoptunasOwnStorage(t *testing.T) {
	run := func(storage goptuna.Storage) []any {
		study := must(goptuna.CreateStudy("a'; DROP TABLE studies; --", goptuna.StudyOptionStorage(storage),
			goptuna.StudyOptionLogger(nil),
			goptuna.StudyOptionDirection(goptuna.StudyDirectionMaximize),
			goptuna.StudyOptionSampler(goptuna.NewRandomSampler(goptuna.RandomSamplerOptionSeed(1)))))
		err := errors.Join(study.SetUserAttr("k", "é"), study.SetSystemAttr("k", "system"),
			study.Optimize(func(trial goptuna.Trial) (float64, error) {
				x, y := must(trial.SuggestFloat("x", 0, 1)), must(trial.SuggestInt("y", 0, 9))
				err := errors.Join(trial.SetUserAttr("note", fmt.Sprint(y)),
					storage.SetTrialIntermediateValue(trial.ID, 3, x))
				if y < 3 {
					return 0, goptuna.ErrTrialPruned
				}
				return x, err
			}, 12))
		if err != nil {
			t.Fatal(err)
		}
		summary := must(storage.GetAllStudySummaries())[0]
		seen := []any{summary.Name, summary.Direction, summary.UserAttrs, summary.SystemAttrs, summary.BestTrial.Number}
		for _, trial := range must(study.GetTrials()) {
			seen = append(seen, trial.Number, trial.State, trial.Value, trial.Params, trial.Distributions,
				trial.IntermediateValues,
				must(storage.GetTrialNumberFromID(trial.ID)), must(storage.GetTrialParam(trial.ID, "x")),
				must(storage.GetTrialParams(trial.ID)),
				must(storage.GetTrialUserAttrs(trial.ID)), must(storage.GetStudyIDFromTrialID(trial.ID)) == study.ID)
		}
		return seen
	}
	if got, want := run(fresh(t)), run(goptuna.NewInMemoryStorage()); !reflect.DeepEqual(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func TestCloneDeleteAndTheErrorsOfGoptuna(t *testing.T) {
	db := fresh(t)
	study := must(db.CreateNewStudy("s"))
	id := must(db.CreateNewTrial(study))
	if _, err := db.GetBestTrial(study); !errors.Is(err, goptuna.ErrNoCompletedTrials) {
		t.Errorf("the best of none: %v", err)
	}
	if err := errors.Join(db.SetTrialParam(id, "x", 1, goptuna.IntUniformDistribution{High: 3}),
		db.SetTrialSystemAttr(id, "k", "v"),
		db.SetTrialValue(id, 7), db.SetTrialState(id, goptuna.TrialStateComplete)); err != nil {
		t.Fatal(err)
	}
	original := must(db.GetTrial(id))
	clone := must(db.GetTrial(must(db.CloneTrial(study, original))))
	if original.ID, original.Number = clone.ID, 1; !reflect.DeepEqual(clone, original) {
		t.Errorf("the clone is %+v", clone)
	}
	_, taken := db.CreateNewStudy("s")
	_, unknown := db.GetStudyIDFromName("other")
	finished, deleted := db.SetTrialValue(id, 1), db.DeleteStudy(study)
	_, noStudy := db.CreateNewTrial(study)
	for _, pair := range [][2]error{
		{taken, ErrNameTaken}, {unknown, ErrNoStudy}, {finished, goptuna.ErrTrialCannotBeUpdated}, {deleted, nil},
		{noStudy, goptuna.ErrInvalidStudyID}, {db.SetTrialValue(id, 1), goptuna.ErrInvalidTrialID},
	} {
		if !errors.Is(pair[0], pair[1]) {
			t.Errorf("got %v, want %v", pair[0], pair[1])
		}
	}
}

func TestBatchTimesComeBackExactly(t *testing.T) {
	db := fresh(t)
	id := must(db.CreateNewTrial(must(db.CreateNewStudy(""))))
	batch := rapid.Custom(func(t *rapid.T) probe.Batch {
		times := rapid.Int64Range(0, 1<<50)
		return probe.Batch{
			End: time.Duration(times.Draw(t, "end")), Wait: time.Duration(times.Draw(t, "wait")),
			Samples: rapid.IntRange(0, 1<<30).Draw(t, "samples"), NewEpoch: rapid.Bool().Draw(t, "epoch"),
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		batches := rapid.SliceOf(batch).Draw(t, "batches")
		if err := db.SetTrialBatches(id, batches); err != nil || !slices.Equal(must(db.GetTrialBatches(id)), batches) {
			t.Fatalf("got %v, error %v", must(db.GetTrialBatches(id)), err)
		}
	})
}

func TestAFileThatIsNotOursIsRefusedAndLeftAlone(t *testing.T) {
	altered := func(statement string) []byte {
		db := fresh(t)
		if err := errors.Join(db.exec(statement), db.Close()); err != nil {
			t.Fatal(err)
		}
		return must(os.ReadFile(db.Path()))
	}
	for _, c := range []struct {
		content []byte
		want    string
	}{
		{[]byte("x"), "not a feedtune database"},
		{bytes.Repeat([]byte("notes\n"), 1000), "not a feedtune database"},
		{altered("PRAGMA application_id = 0; PRAGMA user_version = 0"), "not a feedtune database"},
		{altered("PRAGMA user_version = 99"), "has format 99"},
	} {
		path := filepath.Join(t.TempDir(), "file")
		must(0, os.WriteFile(path, c.content, 0o600))
		if _, err := Open(path); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
		if !bytes.Equal(must(os.ReadFile(path)), c.content) || len(must(os.ReadDir(filepath.Dir(path)))) != 1 {
			t.Errorf("%s: the file or its folder was changed", c.want)
		}
	}
}

func TestAReaderCreatesNothing(t *testing.T) {
	dir := t.TempDir()
	if _, err := OpenExisting(filepath.Join(dir, "sub", "x.db")); !errors.Is(err, ErrNoDatabase) ||
		len(must(os.ReadDir(dir))) > 0 {
		t.Errorf("got %v", err)
	}
}

func TestSeveralWritersShareANewFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "shared.db")
	var group errgroup.Group
	for i := range 8 {
		group.Go(func() error {
			db, err := Open(path)
			if err != nil {
				return err
			}
			study, err := db.CreateNewStudy(fmt.Sprint(i))
			for n := 0; n < 10 && err == nil; n++ {
				_, err = db.CreateNewTrial(study)
			}
			return errors.Join(err, db.Close())
		})
	}
	must(0, group.Wait())
	db := must(OpenExisting(path))
	defer db.Close()
	var trials int
	if err := db.one(nil, &trials, "SELECT count(*) FROM trials"); err != nil || trials != 80 {
		t.Errorf("%d trials, error %v", trials, err)
	}
}

func TestLatestStudiesMatchesTheWholeValue(t *testing.T) {
	db := fresh(t)
	long := strings.Repeat("/folder", 50)
	for i, value := range []string{long + "/a", long + "/b", long + "/a"} {
		must(0, db.SetStudySystemAttr(must(db.CreateNewStudy(fmt.Sprint(i))), "folder", value))
	}
	if got := must(db.LatestStudies("folder", long+"/a", -1)); !slices.Equal(got, []string{"2", "0"}) {
		t.Errorf("got %v", got)
	}
}

func TestDefaultPath(t *testing.T) {
	t.Setenv("HOME", "/h")
	for want, env := range map[string][2]string{
		"mine.db": {"mine.db", "/x"}, "/x/feedtune/feedtune.db": {"", "/x"},
		"/h/.local/share/feedtune/feedtune.db": {"", "relative"},
	} {
		t.Setenv("FEEDTUNE_DB", env[0])
		t.Setenv("XDG_DATA_HOME", env[1])
		if got := must(DefaultPath()); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
