package storage

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/feedtune/feedtune/tuner"
)

func copyOf(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "copy.db")
	must(0, os.WriteFile(path, content, 0o600))
	return path
}

// testdata/format-N.json is what the release that wrote format-N.db printed for `show --json`.
func TestEveryReleasedFormatOpensWhole(t *testing.T) {
	for version := 1; version <= FormatVersion; version++ {
		stem := fmt.Sprint("testdata/format-", version)
		db := must(Open(copyOf(t, must(os.ReadFile(stem+".db")))))
		defer db.Close()
		var printed map[string]map[string]any
		must(0, json.Unmarshal(must(os.ReadFile(stem+".json")), &printed))
		for name, then := range printed {
			var now any
			must(0, json.Unmarshal(must(json.Marshal(must(tuner.Load(db, name)))), &now))
			// Advice is worded anew from the stored figures.
			for _, advice := range append(then["warnings"].([]any), then["diagnosis"]) {
				fields, _ := advice.(map[string]any)
				delete(fields, "message")
			}
			if where := firstLoss(then, now); where != "" {
				t.Errorf("format %d, %s: %s", version, name, where)
			}
			if overview := must(tuner.LoadOverview(db, name)); overview.TrialCount != len(then["trials"].([]any)) {
				t.Errorf("format %d, %s: the list shows %+v", version, name, overview)
			}
		}
		if len(printed) == 0 || len(must(db.GetTrialBatches(1))) == 0 {
			t.Errorf("format %d: there are no studies, or no batch times", version)
		}
	}
}

// firstLoss returns where now lacks something of then, or "".
func firstLoss(then, now any) string {
	switch old := then.(type) {
	case map[string]any:
		members, _ := now.(map[string]any)
		for key, value := range old {
			if where := firstLoss(value, members[key]); where != "" {
				return "." + key + where
			}
		}
		return ""
	case []any:
		if items, _ := now.([]any); len(items) == len(old) {
			for i := range old {
				if where := firstLoss(old[i], items[i]); where != "" {
					return fmt.Sprint("[", i, "]", where)
				}
			}
			return ""
		}
	case float64:
		if number, ok := now.(float64); ok && math.Abs(number-old) <= 1e-9*math.Abs(old) {
			return ""
		}
	default:
		if then == now {
			return ""
		}
	}
	return fmt.Sprintf(" was %v and is %v", then, now)
}

func TestADamagedDatabaseIsNeverWrittenTo(t *testing.T) {
	const page = 4096
	whole := must(os.ReadFile("testdata/format-1.db"))
	damages := [][]byte{whole[:len(whole)/2], whole[:len(whole)-page], whole[:700]}
	for at := 0; at < len(whole); at += page {
		damaged := bytes.Clone(whole)
		copy(damaged[at:at+page], bytes.Repeat([]byte{0xa5}, page))
		damages = append(damages, damaged)
	}
	for i, content := range damages {
		path := copyOf(t, content)
		db, err := Open(path)
		if err == nil {
			_ = db.Close()
		}
		if err == nil || !strings.Contains(err.Error(), "left as it is") ||
			!bytes.Equal(must(os.ReadFile(path)), content) {
			t.Errorf("damage %d: the error is %v", i, err)
		}
	}
}

func TestALaterFormatIsUntouchedEvenIfItsWriterWasKilled(t *testing.T) {
	db := fresh(t)
	must(0, db.exec("PRAGMA user_version = 99"))
	file, log := must(os.ReadFile(db.Path())), must(os.ReadFile(db.Path()+"-wal"))
	path := copyOf(t, file)
	must(0, os.WriteFile(path+"-wal", log, 0o600))
	if _, err := Open(path); err == nil || !strings.Contains(err.Error(), "has format 99") {
		t.Errorf("got %v", err)
	}
	if !bytes.Equal(must(os.ReadFile(path)), file) || !bytes.Equal(must(os.ReadFile(path+"-wal")), log) {
		t.Error("the file or its log was changed")
	}
}

func TestANetworkFileSystemGetsNoWriteAheadLog(t *testing.T) {
	mode := func(db *DB) (journal string) {
		must(0, db.one(nil, &journal, "PRAGMA journal_mode"))
		must(0, db.Close())
		return journal
	}
	local := fresh(t)
	if journal := mode(local); journal != "wal" {
		t.Errorf("a local disk has the journal %s", journal)
	}
	defer func(detect func(string) bool) { onNetwork = detect }(onNetwork)
	onNetwork = func(string) bool { return true }
	if journal := mode(must(Open(local.Path()))); journal != "delete" {
		t.Errorf("a database that was moved to the network has the journal %s", journal)
	}
}

func FuzzBatchTimes(f *testing.F) {
	f.Add([]byte{2, 4, 6})
	f.Fuzz(func(t *testing.T, data []byte) {
		if batches, err := decodeBatches(data); err == nil &&
			!slices.Equal(must(decodeBatches(encodeBatches(batches))), batches) {
			t.Errorf("%v does not come back", batches)
		}
	})
}
