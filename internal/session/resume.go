package session

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"

	"github.com/feedtune/feedtune/internal/base/redact"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/task/target"
	"github.com/feedtune/feedtune/storage"
	"github.com/feedtune/feedtune/tuner"
)

func checkName(name string) error {
	if len(name) > maxNameLength || strings.ContainsFunc(name, unicode.IsControl) {
		return fmt.Errorf("--study takes one line of up to %d bytes; choose a shorter or plainer name", maxNameLength)
	}
	return nil
}

// named returns the stored study of that name, or nil if there is none to resume.
func named(db *storage.DB, name string) (*studies.Study, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	study, err := tuner.Load(db, name)
	if errors.Is(err, storage.ErrNoStudy) || errors.Is(err, studies.ErrNotStarted) {
		return nil, nil
	}
	return study, err
}

// noSuchStudy is for a name that may be a slip, since without a target it starts the demo.
func noSuchStudy(db *storage.DB, name string) string {
	const offered = 3
	line := fmt.Sprintf("There is no study %q and no target was named, so this starts the demo on generated images "+
		"under that name", name)
	names, _ := db.LatestStudies("", "", -1) // the study will meet the same error
	distances := map[string]int{}
	for _, other := range names {
		distances[other] = levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(other))
		if strings.HasPrefix(other, name) { // the date was left out
			distances[other] = 1
		}
	}
	names = slices.DeleteFunc(names, func(other string) bool { return other == name })
	slices.SortStableFunc(names, func(a, b string) int { return distances[a] - distances[b] })
	if len(names) > 0 {
		line += ". The nearest names are: " + strings.Join(names[:min(offered, len(names))], ", ")
	}
	return line
}

// inherit fills what was left unsaid from the study that is resumed.
func (o *Options) inherit(earlier *studies.Study) error {
	stored, err := RequestOf(earlier)
	if err != nil {
		return err
	}
	r := &o.Request
	if !r.IsNamed() {
		if stored.Attached {
			return fmt.Errorf("to resume %q, call feedtune.tune in Python again, with that study and the same loader",
				earlier.Name)
		}
		if folder, _ := os.Getwd(); stored.Shown != nil &&
			(folder != earlier.Folder || strings.Contains(earlier.Target, redact.Mask)) {
			return fmt.Errorf("to resume %q, repeat its command in %s", earlier.Name, earlier.Folder)
		}
		if stored.Data != nil && strings.Contains(earlier.Target, redact.Mask) {
			return fmt.Errorf("to resume %q, repeat its address, whose secrets were not stored", earlier.Name)
		}
		r.Factory, r.Data, r.Sources, r.Replay, r.Command =
			stored.Factory, stored.Data, stored.Data, stored.Replay, stored.Shown
		r.Workload, r.LeastWorkers, r.RequesterPays = stored.Workload, stored.LeastWorkers, r.RequesterPays ||
			stored.RequesterPays
	}
	if len(r.Knobs) == 0 {
		r.Knobs, r.Set, r.Variables = stored.Knobs, stored.Set, stored.Variables
	}
	r.CacheSize = cmp.Or(r.CacheSize, stored.CacheSize)
	r.DataDir, r.DataSize = cmp.Or(r.DataDir, stored.DataDir), cmp.Or(r.DataSize, stored.DataSize)
	if r.Cold == nil {
		r.Cold = stored.Cold
	}
	if r.CountBy == "" && r.SamplesPerBatch == 0 {
		r.CountBy, r.SamplesPerBatch = stored.CountBy, stored.SamplesPerBatch
	}
	if r.AllowWrite == nil {
		r.AllowWrite = stored.AllowWrite
	}
	r.Python, r.Ranks, r.Loader =
		cmp.Or(r.Python, stored.Python), cmp.Or(r.Ranks, stored.Ranks), cmp.Or(r.Loader, stored.Loader)
	r.RateRegex, r.Samples, r.Lines =
		cmp.Or(r.RateRegex, stored.RateRegex), cmp.Or(r.Samples, stored.Samples), r.Lines || stored.Lines
	o.Goal, o.Sampler, o.Step =
		cmp.Or(o.Goal, earlier.Goal), cmp.Or(o.Sampler, earlier.Sampler), cmp.Or(o.Step, earlier.Step)
	o.MaxRequests = cmp.Or(o.MaxRequests, earlier.MaxRequests)
	if o.Seed != nil && *o.Seed != earlier.Seed {
		r.Say(fmt.Sprintf("Warning: the study %s keeps its seed %d; for --seed %d, start one under another name",
			earlier.Name, earlier.Seed, *o.Seed))
	}
	o.Seed, o.Limits = &earlier.Seed, cmp.Or(o.Limits, earlier.Limits)
	return nil
}

// RequestOf returns the target of a study that the command started.
func RequestOf(study *studies.Study) (target.Request, error) {
	var request target.Request
	if json.Unmarshal([]byte(study.Settings[requestKey]), &request.Record) != nil {
		return request,
			fmt.Errorf("the study %q was started by a Go program, which alone can resume it; choose another name",
				study.Name)
	}
	return request, nil
}
