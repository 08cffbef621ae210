package storage

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/feedtune/feedtune/internal/base/redact"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/tuner"
)

var leakyCommand = []string{
	"python", "train.py", "--lr", "0.1", "-u", "me:MADEUP1pass", "--db", "mysql://u:p@MADEUP2x@h/db",
}

// leakyFile returns one of format 1 whose first study has that command, as its release stored it.
func leakyFile(t *testing.T) (path, name string) {
	path = copyOf(t, must(os.ReadFile("testdata/format-1.db")))
	db := must(connect(path, ""))
	defer db.Close()
	must(0, db.one(nil, &name, "SELECT name FROM studies WHERE id = 1"))
	target, request := strings.Join(leakyCommand, " "), must(json.Marshal(map[string]any{"command": leakyCommand}))
	must(0, db.exec(`UPDATE study_attrs SET value = json_set(value, '$.target', ?1, '$.settings.request', ?2)
		WHERE study_id = 1 AND key IN ('feedtune.definition', 'feedtune.overview')`, target, string(request)))
	must(0, db.exec(`UPDATE study_attrs SET value = ? WHERE study_id = 1 AND key = 'feedtune.target'`, target))
	must(0, db.exec(`UPDATE trial_attrs SET value = json_set(value, '$.note', 'login failed for MADEUP1pass')
		WHERE key = 'feedtune.trial' AND trial_id IN (SELECT id FROM trials WHERE study_id = 1)`))
	return path, name
}

func TestWhatAnEarlierReleaseStoredIsMasked(t *testing.T) {
	path, name := leakyFile(t)
	db := must(OpenExisting(path))
	defer db.Close()
	const want = "python train.py --lr 0.1 -u '[redacted]' --db 'mysql://[redacted]@h/db'"
	study := must(tuner.Load(db, name))
	if study.Target != want || study.Best == nil || study.Settings["command_digest"] != redact.Digest(leakyCommand) {
		t.Errorf("got %+v", study.Definition)
	}
	if names := must(db.LatestStudies(studies.TargetKey, want, -1)); len(names) != 1 {
		t.Errorf("its target finds %v", names)
	}
	for _, file := range must(filepath.Glob(path + "*")) {
		if bytes.Contains(must(os.ReadFile(file)), []byte("MADEUP")) {
			t.Errorf("%s still holds a secret", file)
		}
	}
}

func TestAnEarlierFormatThatCannotBeWrittenIsReadMasked(t *testing.T) {
	path, name := leakyFile(t)
	// Root may write anywhere, so the file refuses the change itself, though not in a copy.
	db := must(connect(path, ""))
	must(0, db.exec(`CREATE TRIGGER refuse BEFORE UPDATE ON study_attrs
		WHEN (SELECT file FROM pragma_database_list) NOT LIKE '%feedtune-copy-%'
		BEGIN SELECT raise(ABORT, 'read-only'); END`))
	must(0, db.Close())
	db = must(OpenExisting(path))
	if study := must(tuner.Load(db, name)); db.temporary == "" || strings.Contains(study.Target, "MADEUP") {
		t.Errorf("got %s from the file itself", study.Target)
	}
	if must(0, db.Close()); exists(db.temporary) {
		t.Error("the copy is left")
	}
}

func TestANewDatabaseIsPrivate(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "new")
	db := must(Open(filepath.Join(folder, "s.db")))
	defer db.Close()
	must(db.CreateNewStudy("s"))
	for _, path := range append(must(filepath.Glob(folder+"/*")), folder) {
		if mode := must(os.Stat(path)).Mode(); mode.Perm()&0o077 != 0 {
			t.Errorf("%s has the mode %s", path, mode)
		}
	}
}
