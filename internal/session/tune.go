// Package session joins a target, the tuner and the database into what the commands do.
package session

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/task/sweep"
	"github.com/feedtune/feedtune/internal/task/target"
	"github.com/feedtune/feedtune/objectives/python"
	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/storage"
	"github.com/feedtune/feedtune/tuner"
)

// DemoBudget is the default budget when no target is named.
const DemoBudget = 30 * time.Second

const (
	requestKey    = "request"
	budgetKey     = "budget"
	maxNameLength = 200
)

// Options are what a user may say to tune. A zero means that it was left unsaid.
type Options struct {
	Request              target.Request
	Study                string
	Goal, Sampler        string
	Seed                 *uint64
	Budget, StartTimeout time.Duration
	Step, Soak           time.Duration
	Limits               studies.Limits
	MaxRequests          int64
	// DownloadTo, if set, is the folder in which Probe weighs a local copy against the stream.
	DownloadTo string
	// NoHistory keeps earlier studies from giving the starting point.
	NoHistory bool
	SkipCheck bool
	Thorough  bool

	// Starting is called before the target is opened, and Began once the study is known.
	Starting func(target string)
	Began    func(name string, definition studies.Definition, resumed bool)
	Progress func(tuner.Progress)
	Yield    func()
}

// Tune runs or resumes a study. Like tuner.Tune, it may return a study with an error.
func Tune(ctx context.Context, db *storage.DB, options Options) (*studies.Study, error) {
	earlier, err := named(db, options.Study)
	if err != nil {
		return nil, err
	}
	if earlier != nil && earlier.Live != nil {
		return nil, fmt.Errorf("the study %q is the record of a live run, and cannot be resumed; choose another name",
			earlier.Name)
	}
	if earlier != nil {
		if err := options.inherit(earlier); err != nil {
			return nil, err
		}
	}
	if earlier == nil && options.Study != "" && !options.Request.IsNamed() {
		options.Request.Say(noSuchStudy(db, options.Study))
	}
	definition, err := options.definition()
	if err != nil {
		return nil, err
	}
	if earlier != nil && definition.Settings[digestKey] != "" {
		if err := options.keepMasks(earlier, &definition); err != nil {
			return nil, err
		}
	}
	sameRequest := earlier != nil && earlier.Settings[requestKey] == definition.Settings[requestKey]
	if sameRequest && earlier.Finished && earlier.Goal == definition.Goal &&
		earlier.Sampler == definition.Sampler && earlier.Step == definition.Step &&
		earlier.Limits == definition.Limits && !earlier.NeedsSoak(options.Soak) &&
		earlier.Host.Like(options.machine(ctx, earlier)) {
		return earlier, nil
	}
	if earlier != nil && !python.HasPeers(options.Request.Command) { // now, and not after a start that may take minutes
		unlock, err := db.LockStudy(options.Study)
		if err != nil {
			return nil, err
		}
		unlock()
	}

	outer := ctx
	ctx, options.Request.Abort = context.WithCancelCause(outer)
	defer options.Request.Abort(nil)
	opened, err := options.open(ctx)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	options.describe(opened, &definition)
	if options.Request.Workload != "" {
		definition.Settings[sweep.WorkloadKey] = options.Request.Workload
	}
	// A script's knobs depend on its first steps' times, which differ from start to start. A program's follow from the
	// request.
	if sameRequest && options.Request.Command != nil {
		definition.Defaults = earlier.Defaults
	}
	if sameRequest {
		definition.Space = earlier.Space // the default ranges follow free memory, which moves
	}
	if earlier == nil && !options.NoHistory {
		if definition.Start, err = startFromHistory(db, definition); err != nil {
			return nil, err
		}
	}
	if options.Study == "" {
		if options.Study, err = reserveName(db, options.Request.ShortName()); err != nil {
			return nil, err
		}
	}
	if options.Budget > 0 {
		definition.Settings[budgetKey] = options.Budget.String()
	} else if !options.Request.IsNamed() {
		options.Budget = DemoBudget
	}
	options.Began(options.Study, definition, earlier != nil)
	began, job := time.Now(), newWholeJob(&options, db, opened)
	study, err := tuner.Tune(ctx, opened.Objective, tuner.Options{
		Definition:   definition,
		Name:         options.Study,
		Storage:      db,
		Budget:       options.Budget,
		StartTimeout: options.StartTimeout,
		Soak:         options.Soak,
		SkipCheck:    options.SkipCheck,
		Elapsed:      opened.StartUp,
		Progress:     options.Progress,
		Yield:        options.Yield,
		Spent:        opened.Spent,
		SetAside:     job.timeWanted,
	})
	if err == nil && ctx.Err() == nil {
		err = job.complete(ctx, study, time.Since(began)-options.Soak)
	}
	if outer.Err() == nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return study, err
}

// describe adds to a definition what the open target shows.
func (o *Options) describe(opened *target.Target, definition *studies.Definition) {
	definition.Space, definition.Defaults, definition.Host = o.space(opened), opened.Defaults, opened.Host
	definition.ReadBuffer, definition.Ranks = opened.ReadBuffer, opened.Ranks
	if script := opened.Script; script != nil {
		found, _ := json.Marshal(script) // it came from JSON
		definition.Settings[target.ScriptKey] = string(found)
		definition.HasGPU = script.HasGPU
		definition.Nodes, definition.StateFixesWorkers, definition.UnknownClass =
			script.Nodes, script.StateFixesWorkers, script.UnknownClass
	}
}

// machine returns the hardware on which a study would go on. A replay's is in its file.
func (o *Options) machine(ctx context.Context, earlier *studies.Study) host.Info {
	if o.Request.Replay != "" {
		return earlier.Host
	}
	return host.Detect(ctx)
}

// definition returns all of the definition that is known before the target is opened.
func (o *Options) definition() (studies.Definition, error) {
	if err := o.Request.Resolve(); err != nil {
		return studies.Definition{}, err
	}
	if o.Request.Replay != "" && o.Step > 0 {
		return studies.Definition{}, errors.New("a landscape holds its own step times; leave out --step")
	}
	if o.Request.Replay != "" && o.Limits.MemoryBytes > 0 {
		return studies.Definition{}, errors.New("a landscape holds no memory figures; leave out --max-memory")
	}
	if o.MaxRequests < 0 {
		return studies.Definition{}, errors.New("--max-requests takes a number above 0")
	}
	o.StartTimeout = cmp.Or(o.StartTimeout, tuner.DefaultStartTimeout)
	request, err := json.Marshal(o.Request.Record)
	settings := map[string]string{requestKey: string(request)}
	if digest := commandLineOf(o.Request.Command).digest; digest != "" {
		settings[digestKey] = digest
	}
	folder, _ := os.Getwd() // a study does without
	return studies.Definition{
		Target:      o.Request.Name(),
		Folder:      folder,
		Settings:    settings,
		Goal:        cmp.Or(o.Goal, studies.GoalFastest),
		Sampler:     cmp.Or(o.Sampler, studies.SamplerFeedtune),
		Seed:        seedOr(o.Seed),
		Step:        o.Step,
		MaxRequests: o.MaxRequests,
		Limits:      o.Limits,
		Thorough:    o.Thorough,
		Variables:   o.Request.Variables,
	}, err
}

// Validate finds what is wrong with the options before anything is started.
func (o *Options) Validate() error {
	_, err := o.definition()
	return err
}

func (o *Options) open(ctx context.Context) (*target.Target, error) {
	o.Starting(o.Request.Name())
	o.Request.Cache.SparesMemory = o.Limits.MemoryBytes > 0
	opened, err := target.Open(ctx, o.Request, o.StartTimeout)
	if err == nil && o.Step > 0 && o.Request.Command != nil && opened.Script == nil {
		o.Request.Say("Warning: a program with placeholders cannot be paused, so --step has no effect on it")
	}
	return opened, err
}

// seedOr returns the given seed, or a new one that is short enough to type.
func seedOr(given *uint64) uint64 {
	if given != nil {
		return *given
	}
	return rand.Uint64N(1_000_000)
}

// space keeps the batch size for GoalCheapest under an emulated step, which the
// smallest batch would always keep busy.
func (o *Options) space(opened *target.Target) studies.Space {
	space := slices.Clone(opened.Space)
	for i, knob := range space {
		if probe.TraitsOf(knob.Name).Role == probe.RoleBatch && o.Goal == studies.GoalCheapest && o.Step > 0 &&
			o.Request.Knobs[knob.Name] == "" {
			space[i].Values = probe.Values{opened.Defaults[knob.Name]}
		}
		if knob.Name == probe.Workers && o.Step >= probe.SlowStep && o.Request.Knobs[knob.Name] == "" {
			space[i].Values = target.WithEveryCount(knob.Values)
		}
	}
	return space
}

// reserveName takes a name that no other study has, even one that starts in the same second.
func reserveName(db *storage.DB, stem string) (string, error) {
	stem = strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || r == '_' {
			return r
		}
		return '-'
	}, stem)
	return firstFreeName(db,
		fmt.Sprintf("%.40s-%s", cmp.Or(strings.Trim(stem, "-"), "study"), time.Now().Format("20060102-150405")))
}

// firstFreeName creates the study stem, or stem-2, or the next.
func firstFreeName(db *storage.DB, stem string) (string, error) {
	for name, n := stem, 2; ; name, n = fmt.Sprintf("%s-%d", stem, n), n+1 {
		if _, err := db.CreateNewStudy(name); !errors.Is(err, storage.ErrNameTaken) {
			return name, err
		}
	}
}
