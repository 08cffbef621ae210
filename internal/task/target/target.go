// Package target turns what a user named into an objective, a space and a baseline.
package target

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/task/check"
	"github.com/feedtune/feedtune/objectives/python"
	"github.com/feedtune/feedtune/objectives/replay"
	"github.com/feedtune/feedtune/probe"
)

// A Target is ready to be probed. It must be closed.
type Target struct {
	Objective probe.Objective
	Space     studies.Space
	Defaults  probe.Config
	Host      host.Info
	// Ranks is the number of processes that share the host, if there are several.
	Ranks int
	// Script and Running are set for a training script.
	Script  *python.Found
	Running *python.Script
	// ReadBuffer says that buffer_size is no shuffle buffer.
	ReadBuffer bool
	// Subject is nil for a target whose samples cannot be seen.
	Subject check.Subject
	// Parameters holds the defaults of a factory.
	Parameters probe.Config
	// StartUp is the time that opening it took, on its own clock.
	StartUp time.Duration
	// Spent is the part of that since a script's first batch.
	Spent time.Duration
	Close func()

	presence host.Presence
	listing  time.Duration
}

// Open starts the target of a resolved request, within timeout.
func Open(outer context.Context, request Request, timeout time.Duration) (*Target, error) {
	specs, err := request.Specs()
	if err != nil {
		return nil, err
	}
	if request.Replay != "" {
		return openReplay(request.Replay, specs)
	}
	if request.Factory != "" { // it may read its data as it is imported
		if err := request.eviction().run(outer); err != nil {
			return nil, err
		}
	}
	began := time.Now()
	variables, present := takeVariables(request.Variables, specs)
	presence, withdraw := announce()
	t := &Target{Host: host.Detect(outer), Close: func() {}, presence: presence}
	if t.presence.OthersRunning() && !python.HasPeers(request.Command) {
		request.Say("Warning: " + otherStudy.Message)
	}
	ctx, cancel := context.WithTimeoutCause(outer, timeout,
		fmt.Errorf("the start took more than %s; raise --start-timeout, or use --verbose to see what it prints",
			timeout))
	defer cancel()
	switch {
	case request.Factory != "":
		err = t.openFactory(ctx, request, specs)
	case request.Workload != "":
		err = t.openWorkload(ctx, request, specs)
	case request.Command == nil:
		err = t.openBuiltin(outer, request, specs) // a listing may take long, and shows its progress
	case request.isProgram():
		err = t.openProgram(request, specs)
	default:
		err = t.openScript(ctx, request, specs)
	}
	closeObjective := t.Close
	t.Close = func() {
		closeObjective()
		withdraw()
	}
	if errors.Is(err, ErrFollows) {
		withdraw() // it may share a machine with the leader
		request.Say("This node follows the one with the job's first rank")
		err = cmp.Or(t.Running.Follow(outer), err)
	}
	if err == nil {
		maps.Copy(t.Defaults, present)
		if t.Space = append(t.Space, variables...); len(t.Space) > 0 || !request.ForCheck {
			err = t.Space.Validate()
		}
	}
	if err != nil {
		t.Close()
		return nil, err
	}
	t.StartUp = time.Since(began) - t.listing
	return t, nil
}

func (t *Target) openFactory(ctx context.Context, request Request, specs map[string]studies.Spec) error {
	protection := &python.Protection{Kind: request.Protection, AllowWrite: request.AllowWrite, Say: request.Say}
	factory, err := python.Open(ctx, python.Options{
		Target:      request.Factory,
		Interpreter: request.Python,
		Ranks:       request.Ranks,
		Counting:    request.counting(),
		Output:      request.Output,
		Protection:  protection,
		Variables:   strings.Join(request.Variables, " "),
		Caller:      request.Caller,
	})
	if err != nil {
		return err
	}
	t.Objective, t.Close = hostObjective{factory, factory.Versions, request.eviction(), t.presence}, factory.Close
	t.Subject, t.Parameters = check.Python{Surveyor: factory}, factory.Signature().Defaults
	for knob, spec := range specs {
		if slices.Contains(factory.Signature().Texts, knob) {
			specs[knob] = spec.ForText()
		} else if probe.TraitsOf(knob).Extra != nil {
			if err := checkSwitch(knob, spec); err != nil {
				return err
			}
		}
	}
	var unset []string
	if t.Defaults, unset, err = factory.Signature().Knobs(slices.Collect(maps.Keys(specs))); err != nil {
		return err
	}
	for _, knob := range unset {
		if spec, given := specs[knob]; given {
			t.Defaults[knob] = spec.First()
		} else if probe.TraitsOf(knob).Role == probe.RoleBatch {
			t.Defaults[knob] = usualBatchSize
		} else {
			return fmt.Errorf("the factory gives %s no default; add one, or pass %s", knob, FlagOf(knob))
		}
	}
	for _, knob := range request.Set {
		t.Defaults[knob] = specs[knob].First()
	}
	if len(t.Defaults)+len(request.Variables) == 0 && !request.ForCheck {
		return errors.New("the factory names no knob; give it any of the parameters num_workers, prefetch_factor, " +
			"batch_size and buffer_size")
	}
	t.Ranks = request.Ranks
	t.Space = spaceOf(t.Defaults, specs, t.defaultValues)
	for i, knob := range t.Space {
		if probe.TraitsOf(knob.Name).Role == probe.RoleParallelism && request.LeastWorkers > 0 {
			t.Space[i].Values = slices.DeleteFunc(knob.Values, func(workers any) bool {
				return workers.(int) < request.LeastWorkers
			})
			if len(t.Space[i].Values) == 0 {
				return fmt.Errorf("it needs at least %d worker; allow that in --workers", request.LeastWorkers)
			}
		}
	}
	return nil
}

func (t *Target) defaultValues(knob string) probe.Values {
	return studies.DefaultValues(knob, t.Defaults[knob], t.Host.Share(t.Ranks))
}

func checkSwitch(knob string, spec studies.Spec) error {
	if probe.TraitsOf(knob).Switch && slices.ContainsFunc(spec.Values(), func(v any) bool {
		return v != true && v != false
	}) {
		return fmt.Errorf("--param %s takes true and false", knob)
	}
	return nil
}

// usualBatchSize is the baseline of a factory that takes a batch size and gives no default.
const usualBatchSize = 32

func spaceOf(defaults probe.Config, specs map[string]studies.Spec, fallback func(string) probe.Values) studies.Space {
	var space studies.Space
	for _, knob := range defaults.Names() {
		values := fallback(knob)
		if spec, given := specs[knob]; given {
			values = spec.Values()
		}
		space = append(space, studies.Knob{Name: knob, Values: values})
	}
	return space
}

func openReplay(path string, specs map[string]studies.Spec) (*Target, error) {
	landscape, err := replay.Load(path)
	if err != nil {
		return nil, err
	}
	t := OfLandscape(landscape)
	for knob := range specs {
		if landscape.Space[knob] == nil {
			return nil, fmt.Errorf("the landscape has no knob %q; it has %v", knob, landscape.Knobs())
		}
	}
	for i, knob := range t.Space {
		spec, given := specs[knob.Name]
		if !given {
			continue
		}
		t.Space[i].Values = slices.DeleteFunc(slices.Clone(knob.Values), func(value any) bool {
			return !spec.Allows(value)
		})
		if len(t.Space[i].Values) == 0 {
			return nil, fmt.Errorf("%s: the landscape has none of those values; it has %s", FlagOf(knob.Name),
				studies.Space{knob})
		}
	}
	if err := t.Space.Validate(); err != nil {
		return nil, fmt.Errorf(`%s is no usable landscape: "space": %w`, path, err)
	}
	return t, nil
}

// OfLandscape returns a replay of a whole landscape.
func OfLandscape(landscape *replay.Landscape) *Target {
	t := &Target{
		Objective: replay.New(landscape), Defaults: landscape.Baseline(), Host: landscape.Machine(), Close: func() {},
	}
	t.Space = spaceOf(t.Defaults, nil, func(knob string) probe.Values { return landscape.Space[knob] })
	return t
}
