package storage

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/c-bata/goptuna"

	"github.com/feedtune/feedtune/probe"
)

type machine struct {
	*DB
	t *testing.T
}

func newMachine(t *testing.T, name string) machine {
	db, err := Open(filepath.Join(t.TempDir(), name+".db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	return machine{db, t}
}

func (m machine) must(errs ...error) {
	m.t.Helper()
	if err := errors.Join(errs...); err != nil {
		m.t.Fatal(err)
	}
}

func (m machine) begin(study, born string) {
	id, err := m.CreateNewStudy(study)
	m.must(err, m.SetStudySystemAttr(id, "born", born), m.SetStudyDirection(id, goptuna.StudyDirectionMaximize),
		m.SetStudyUserAttr(id, "note", "mine"))
}

func (m machine) grow(study string) {
	id, _ := m.GetStudyIDFromName(study)
	trial, err := m.CreateNewTrial(id)
	m.must(err, m.SetTrialParam(trial, "x", 1, goptuna.UniformDistribution{High: 2}),
		m.SetTrialSystemAttr(trial, "k", "v"), m.SetTrialValue(trial, 7),
		m.SetTrialIntermediateValue(trial, 1, 3), m.SetTrialBatches(trial,
			[]probe.Batch{{End: time.Second, Samples: trial}}), m.SetTrialState(trial, goptuna.TrialStateComplete))
}

func (m machine) take(source machine) (Merged, error) {
	c, err := OpenCopy(source.Path())
	m.must(err)
	defer c.Close()
	return m.Merge(c, func(attributes map[string]string) (string, string) {
		return attributes["born"], attributes["born"]
	})
}

func (m machine) expect(source machine, added, updated, unchanged int) {
	m.t.Helper()
	got, err := m.take(source)
	if m.must(err); len(got.Added) != added || len(got.Updated) != updated || len(got.Unchanged) != unchanged {
		m.t.Fatalf("%+v, and not %d, %d and %d", got, added, updated, unchanged)
	}
}

func (m machine) content(study string) (all []any) {
	id, err := m.GetStudyIDFromName(study)
	trials, _ := m.GetAllTrials(id)
	notes, _ := m.GetStudyUserAttrs(id)
	direction, _ := m.GetStudyDirection(id)
	m.must(err)
	for _, trial := range trials {
		batches, _ := m.GetTrialBatches(trial.ID)
		trial.ID, trial.StudyID = 0, 0
		all = append(all, trial, batches)
	}
	return append(all, notes, direction)
}

func TestAMergeCopiesWholeAndFollowsAStudyAsItGrows(t *testing.T) {
	a, b, all, stale := newMachine(t, "a"), newMachine(t, "b"), newMachine(t, "all"), newMachine(t, "stale")
	a.begin("s", "a")
	b.begin("s", "b")
	a.grow("s")
	b.grow("s")
	log, _ := os.ReadFile(b.Path() + "-wal") // it is open, so its trials are still in the log
	all.expect(a, 1, 0, 0)
	all.expect(b, 1, 0, 0)
	all.expect(b, 0, 0, 1)
	if after, _ := os.ReadFile(b.Path() + "-wal"); len(log) == 0 || string(after) != string(log) {
		t.Error("the source's log has changed")
	}
	stale.expect(all, 2, 0, 0)
	b.grow("s")
	all.expect(b, 0, 1, 0)
	all.expect(stale, 0, 0, 2)
	b.must(b.SetStudySystemAttr(1, "finished", "true"))
	all.expect(b, 0, 1, 0)
	if !reflect.DeepEqual(all.content("s@b"), b.content("s")) || !reflect.DeepEqual(all.content("s"), a.content("s")) {
		t.Errorf("%v is not %v", all.content("s@b"), b.content("s"))
	}
	b.expect(all, 1, 0, 1) // it knows its own under the new name

	a.grow("s")
	all.grow("s")
	all.expect(a, 1, 0, 0) // they went different ways
	all.expect(a, 0, 0, 1)
}

func TestAMergeThatFailsHalfwayLeavesNothing(t *testing.T) {
	a, all := newMachine(t, "a"), newMachine(t, "all")
	a.begin("first", "a")
	a.begin("second", "a")
	a.grow("second")
	all.must(
		all.exec("CREATE TRIGGER full BEFORE INSERT ON trial_batches BEGIN SELECT RAISE(FAIL, 'disk is full'); END"))
	_, err := all.take(a)
	if names, _ := all.LatestStudies("", "", -1); err == nil || len(names) > 0 {
		t.Fatalf("%v, and %v are stored", err, names)
	}
	all.must(all.exec("DROP TRIGGER full"))
	all.expect(a, 2, 0, 0)
}
