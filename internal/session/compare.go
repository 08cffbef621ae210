package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/feedtune/feedtune/internal/base/redact"
	"github.com/feedtune/feedtune/internal/process/sandbox"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/task/compare"
	"github.com/feedtune/feedtune/internal/task/compare/dataset"
	"github.com/feedtune/feedtune/internal/task/sweep"
	"github.com/feedtune/feedtune/internal/task/target"
	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/storage"
)

// The defaults of a comparison. The budget is each library's.
const (
	CompareBudget    = time.Minute
	CompareBatchSize = 64
)

// A Comparison is what a user may say to compare.
type Comparison struct {
	Name                   string
	Libraries, Pythons     []string
	Install                bool
	Dataset, From, DataDir string
	Samples                int
	Conditions             compare.Conditions
	// Tune holds what every library's study shares.
	Tune Options
	Say  func(format string, arguments ...any)
}

// List finds each library's Python, after building it if that was asked for.
func (c Comparison) List(ctx context.Context) ([]*compare.Library, error) {
	libraries, err := compare.Libraries(c.Libraries)
	if err != nil {
		return nil, err
	}
	return libraries, c.locate(ctx, libraries)
}

func (c Comparison) locate(ctx context.Context, libraries []*compare.Library) error {
	pythons, err := compare.NewPythons(c.Pythons, libraries)
	uv := ""
	if c.Install && err == nil {
		uv, err = pythons.FindUV()
	}
	if err != nil {
		return err
	}
	for _, l := range libraries {
		if c.Install && len(c.Conditions.Lacked(l)) == 0 {
			if err := pythons.Install(ctx, uv, l, c.Say); err != nil {
				l.Missing = err.Error()
				continue
			}
		}
		pythons.Locate(ctx, l, c.Conditions)
	}
	return ctx.Err()
}

// Run tunes each library. It may return rows with an error.
func (c Comparison) Run(ctx context.Context, db *storage.DB) ([]compare.Row, error) {
	libraries, err := compare.Libraries(c.Libraries)
	if err != nil {
		return nil, err
	}
	workspace, err := c.workspace()
	if err != nil {
		return nil, err
	}
	defer workspace.Close()
	if err := c.openAndLocate(ctx, workspace, libraries); err != nil {
		return nil, err
	}
	able := c.able(libraries)
	if c.Name, err = c.name(db, workspace); err != nil {
		return nil, err
	}
	c.Tune.Budget, c.Tune.Seed = cmp.Or(c.Tune.Budget, CompareBudget), new(seedOr(c.Tune.Seed))
	c.Say("Comparison %s: %d of %d libraries can run, for at most %s each. %s", c.Name, len(able), len(libraries),
		c.Tune.Budget, workspace)
	if len(able) > 0 {
		if err := workspace.WriteSamples(ctx); err != nil {
			return nil, err
		}
	}
	var turns []iter.Seq[error]
	for _, l := range libraries {
		record := compare.Record{
			Library: l.Name, Comparison: c.Name, Conditions: workspace.String(),
			EpochSamples: workspace.EpochSamples(), Error: c.obstacle(l),
		}
		if record.Error == "" {
			if factory, err := prepare(ctx, workspace, l, &record); err != nil {
				record.Error = redact.Text(err.Error())
			} else {
				turns = append(turns, studyOf(ctx, db, c.optionsOf(l, factory, workspace), record))
			}
		}
		if err := cmp.Or(ctx.Err(), record.Store(db)); err != nil {
			return nil, err
		}
	}
	err = inTurns(turns)
	rows, loadErr := compare.Load(db, c.Name)
	if err = cmp.Or(ctx.Err(), err, loadErr); err == nil && rows[0].Best == nil {
		err = errors.New("no library has an answer")
	}
	return rows, err
}

// workspace refuses what is wrong before any long work.
func (c *Comparison) workspace() (*compare.Workspace, error) {
	if err := cmp.Or(c.Conditions.Complete(), sweep.CheckName(c.Name), c.Tune.Validate()); err != nil {
		return nil, err
	}
	if c.Conditions.Ranks > target.MaxRanks {
		return nil, fmt.Errorf("--ranks takes 1 to %d", target.MaxRanks)
	}
	c.Tune.SkipCheck = true // it ranks libraries, whose adapters have tests of their own
	c.Tune.Thorough = true
	knobs := c.Tune.Request.Knobs
	knobs[probe.BatchSize] = cmp.Or(knobs[probe.BatchSize], fmt.Sprint(CompareBatchSize))
	sizes, _ := studies.ParseSpec(probe.BatchSize, knobs[probe.BatchSize]) // Validate has checked it
	data, err := dataset.Open(c.Dataset, c.From, c.Samples)
	return &compare.Workspace{
		Dataset: data, Conditions: c.Conditions, BatchSize: sizes.First().(int), Say: c.Say,
		Output: c.Tune.Request.Output,
	}, err
}

// openAndLocate checks for room before an installation, which is long, and otherwise for the libraries that are there.
func (c Comparison) openAndLocate(
	ctx context.Context, workspace *compare.Workspace, libraries []*compare.Library,
) error {
	if !c.Install {
		if err := c.locate(ctx, libraries); err != nil {
			return err
		}
	}
	if err := workspace.Open(ctx, c.DataDir, c.able(libraries)); err != nil || !c.Install {
		return err
	}
	return c.locate(ctx, libraries)
}

// able returns the libraries that have no known obstacle.
func (c Comparison) able(libraries []*compare.Library) []*compare.Library {
	return slices.DeleteFunc(slices.Clone(libraries), func(l *compare.Library) bool { return c.obstacle(l) != "" })
}

func (c Comparison) name(db *storage.DB, workspace *compare.Workspace) (string, error) {
	stem := "compare-" + time.Now().Format("20060102-150405")
	for name, n := cmp.Or(c.Name, stem), 2; ; name, n = fmt.Sprint(stem, "-", n), n+1 {
		rows, err := compare.Load(db, name)
		switch {
		case err != nil || len(rows) == 0 || c.Name != "" && rows[0].Conditions == workspace.String():
			return name, err
		case c.Name != "":
			return "", fmt.Errorf("the comparison %s was of %s; repeat that, or choose another --name", name,
				rows[0].Conditions)
		}
	}
}

// obstacle returns why a library cannot run, or "".
func (c Comparison) obstacle(l *compare.Library) string {
	if lacked := c.Conditions.Lacked(l); len(lacked) > 0 {
		return fmt.Sprintf("it has no mode %s; it has %s", strings.Join(lacked, " or "), strings.Join(l.Modes, ", "))
	}
	return l.Missing
}

func prepare(
	ctx context.Context, workspace *compare.Workspace, l *compare.Library, record *compare.Record,
) (factory string, err error) {
	if record.Conversion, err = workspace.Convert(ctx, l); err != nil {
		return "", err
	}
	return workspace.Factory(ctx, l)
}

func (c Comparison) optionsOf(l *compare.Library, factory string, workspace *compare.Workspace) Options {
	options := c.Tune
	options.Step, options.NoHistory, options.Starting = c.Conditions.Step, true, func(string) {
		c.Say("Starting %s", l.Name)
	}
	r := &options.Request
	r.Factory, r.Python, r.Ranks, r.LeastWorkers = factory, l.Python, c.Conditions.Ranks, l.LeastWorkers
	r.CountBy = "1" // the labels
	// The adapters are feedtune's own, and a layer would change what their caches cost.
	r.Protection = sandbox.None
	if c.Conditions.Cold {
		r.Cold = []string{workspace.DataDir(l)}
	}
	return options
}

// studyOf tunes one library, and yields before each of its final probes. Only an error of the database is yielded.
func studyOf(ctx context.Context, db *storage.DB, options Options, record compare.Record) iter.Seq[error] {
	options.Study = record.StudyName()
	return func(yield func(error) bool) {
		options.Yield = func() { yield(nil) } // inTurns never stops early
		if ctx.Err() != nil {
			return
		}
		if _, err := Tune(ctx, db, options); err != nil && ctx.Err() == nil {
			record.Error = redact.Text(err.Error())
			yield(record.Store(db))
		}
	}
}

// inTurns advances one sequence at a time, round after round, until all have ended.
func inTurns(sequences []iter.Seq[error]) (err error) {
	var waiting []func() (error, bool)
	for _, sequence := range sequences {
		next, stop := iter.Pull(sequence)
		defer stop()
		waiting = append(waiting, next)
	}
	for len(waiting) > 0 {
		next := waiting[0]
		failure, goesOn := next()
		if waiting, err = waiting[1:], cmp.Or(err, failure); goesOn {
			waiting = append(waiting, next)
		}
	}
	return err
}
