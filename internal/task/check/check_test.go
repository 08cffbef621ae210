package check

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/feedtune/feedtune/internal/testing/testenv"
	"github.com/feedtune/feedtune/objectives/python"
	"github.com/feedtune/feedtune/probe"
)

func TestEachFlawFailsItsOwnCheckAndNoOther(t *testing.T) {
	subjects := map[int]Subject{}
	for _, ranks := range []int{1, 2} {
		factory, err := python.Open(t.Context(),
			python.Options{Target: "testdata/loaders.py:make", Interpreter: testenv.Python(t), Ranks: ranks})
		if err != nil {
			t.Fatal(err)
		}
		defer factory.Close()
		subjects[ranks] = Python{factory}
	}
	for _, c := range []struct {
		flaw         string
		ranks        int
		faults, text string
	}{
		{"none", 2, "", "repeats and skips none"},
		{"odd_shape", 1, "fields", "image is float32 3x5 in 1 of 480 samples"},
		{"nan", 1, "fields", "NaN"},
		{"ignores_worker", 1, "duplicates", "480 of 960 samples"},
		{"ignores_rank", 2, "duplicates", "480 of 960 samples"},
		{"loses_some", 1, "omissions", "160 of 480 samples"},
		{"one_shard", 1, "idle_workers", "only 1 of 2 workers"},
		{"uneven", 2, "uneven_ranks", "26 to 36 batches"},
		{"tiny_buffer", 1, "shuffle", "buffer of 480 samples"},
		{"sorted_classes", 1, "shuffle", "the same label"},
		{"unseeded", 1, "seed", "two readings differ"},
		{"repeats", 1, "resume", "repeats 10 and skips 0"},
		{"skips", 1, "resume", "repeats 0 and skips 10"},
		{"indexed", 2, "", "all 50001 samples arrive"},
		{"indexed_without_ranks", 2, "duplicates", "50001 of 100002"},
		{"global_split", 2, "", "holds only if all ranks are seeded alike"},
		{"bucketed", 1, "", "like samples are grouped into batches"},
		{"endless", 1, "duplicates", "an epoch is longer than could be read"},
	} {
		options := Options{
			Config: probe.Config{"flaw": c.flaw, probe.Workers: 2}, Seed: 1, Budget: 10 * time.Minute,
			Patience: time.Minute, Say: func(string) {},
			WithOneRank: func() (Subject, error) { return subjects[1], nil },
		}
		if c.flaw == "endless" {
			options.Budget = 2 * time.Second
		}
		report, err := Run(t.Context(), subjects[c.ranks], options)
		if err != nil {
			t.Fatalf("%s: %v", c.flaw, err)
		}
		faults := report.Faults()
		if c.flaw == "unseeded" { // a new loader then shuffles anew, so its resume is wrong too
			faults = slices.DeleteFunc(faults, func(name string) bool { return name == "resume" })
		}
		said := slices.ContainsFunc(report.Checks, func(f Finding) bool { return strings.Contains(f.Message, c.text) })
		allPassed := !slices.ContainsFunc(report.Checks, func(f Finding) bool { return f.Status != Passed })
		if strings.Join(faults, " ") != c.faults || !said || c.flaw == "none" && !allPassed {
			t.Errorf("%s: %+v", c.flaw, report.Checks)
		}
	}
}
