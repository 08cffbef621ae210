package main

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/feedtune/feedtune/internal/output/view"
	"github.com/feedtune/feedtune/internal/process/sandbox"
	"github.com/feedtune/feedtune/internal/session"
	"github.com/feedtune/feedtune/internal/task/target"
	"github.com/feedtune/feedtune/objectives/builtin"
	"github.com/feedtune/feedtune/objectives/python"
	"github.com/feedtune/feedtune/probe"
)

const paramFlag, setFlagName, envFlag = "param", "set", "env"

// targetFlags are the flags of every command that measures something.
type targetFlags struct {
	options      session.Options
	params, sets []string
	variables    []string
	seed         uint64
	cacheSize    int64
	verbose      bool
}

func addTargetFlags(cmd *cobra.Command) *targetFlags {
	f := &targetFlags{cacheSize: python.NoCacheBound}
	request := &f.options.Request
	request.Cache.Fetcher = fetcherCommand()
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.String("workers", "", "the worker `COUNTS` to try, such as 8, or 2,4,8, or 1..32")
	flags.String("prefetch", "", "the `COUNTS` of batches that each worker may load ahead")
	flags.String("batch-size", "", "the batch `SIZES` to try; another size changes what the model learns")
	flags.String("buffer-size", "", "the buffer `SIZES` to try, such as 64KiB..4MiB")
	flags.StringArrayVar(&f.params, paramFlag, nil,
		"try another setting, as `NAME=VALUES`, such as pin_memory=true,false (may be repeated)")
	flags.StringArrayVar(&f.variables, envFlag, nil,
		"try an environment variable, as `NAME=VALUES`, such as OMP_NUM_THREADS=1,2,4 (may be repeated)")
	flags.StringArrayVar(&f.sets, setFlagName, nil,
		"pass `NAME=VALUE` to the factory or program in every probe, such as a data path (may be repeated)")
	flags.Var((*span)(&f.options.Step), "step", "sleep for this `TIME` after each batch, in place of a training step")
	flags.Var((*span)(&f.options.StartTimeout), "start-timeout",
		"give up if the first batch has not come after this `TIME` (default 10m)")
	flags.Var((*size)(&f.options.Limits.MemoryBytes), "max-memory",
		"keep the memory of all ranks 20% below this `SIZE`, and end a probe that passes it")
	flags.Var((*cores)(&f.options.Limits.Cores), "max-cpus",
		"choose settings that keep at most `N` cores busy, over all ranks")
	flags.Var((*span)(&f.options.Limits.FirstBatch), "max-first-batch",
		"choose settings whose first batch comes within this `TIME`")
	flags.Int64Var(&f.options.MaxRequests, "max-requests", 0, "make at most `N` requests in all the probes together")
	flags.Uint64Var(&f.seed, "seed", 0, "seed `N` for the search and the data order (default: a new one)")
	flags.StringVar(&request.Python, "python", "", "the `PATH` of the interpreter (default: the active environment's)")
	flags.StringVar(&request.CountBy, "count-by", "",
		"count samples by the length of this `PART` of a batch: labels, 1, 0.input_ids, or . for the batch")
	flags.IntVar(&request.SamplesPerBatch, "samples-per-batch", 0, "count `N` samples for each batch")
	flags.StringArrayVar(&request.Cold, "cold", nil,
		"drop the files under `PATH` from the page cache before each probe (may be repeated)")
	flags.Lookup("cold").NoOptDefVal = target.ColdData
	flags.BoolVar(&request.RequesterPays, "requester-pays", false,
		"agree to pay for reading an S3 bucket that charges its readers")
	flags.StringVar(&request.Replay, "replay", "", "take a recorded landscape `FILE` as the target, on a virtual clock")
	addChoice(cmd, &request.Workload, "workload", "take a standard workload as the target", builtin.WorkloadNames()...)
	flags.StringVar(&request.DataDir, "data-dir", "", "generate the workload's data under `DIR` (default $TMPDIR)")
	flags.Var((*size)(&request.DataSize), "data-size", "generate this `SIZE` of data for the workload (default 1GiB)")
	flags.IntVar(&request.Ranks, "ranks", 0, "run a factory in `N` processes that share the machine")
	flags.StringVar(&request.Loader, "loader", "",
		"tune this loader of a script, by its `NUMBER` or FILE:LINE (default: the training loader)")
	flags.StringArrayVar(&request.AllowWrite, "allow-write", nil,
		"keep what the probes write under this `DIR` or URL (may be repeated)")
	addChoice(cmd, &request.Protection, "protection",
		"how to keep the probes from changing your files (default: the first that works)", sandbox.Kinds()...)
	flags.StringVar(&request.RateRegex, "rate-regex", "",
		"read a program's rate from its output, with the first group of this `PATTERN`")
	flags.IntVar(&request.Samples, "samples", 0, "take a program's rate to be `N` samples over its running time")
	flags.BoolVar(&request.Lines, "lines", false,
		"the program has no placeholders: it reads FEEDTUNE_ variables, and prints progress lines")
	flags.BoolVarP(&f.verbose, "verbose", "v", false, "show what the loader's code prints")
	addAttachedFlag(cmd)
	return f
}

// describeOneConfiguration is for a command that searches nothing.
func describeOneConfiguration(cmd *cobra.Command, verb string) {
	describeFlags(cmd, map[string]string{
		"workers":     "use `N` workers",
		"prefetch":    "let each worker load `N` batches ahead",
		"batch-size":  "put `N` samples into a batch",
		"buffer-size": "use a buffer of this `SIZE`",
		paramFlag:     "use another setting, as `NAME=VALUE`, such as pin_memory=true (may be repeated)",
		envFlag:       "set an environment variable, as `NAME=VALUE` (may be repeated)",
		"seed":        "seed `N` for the data order (default: a new one)",
		"loader":      verb + " this loader of a script, by its `NUMBER` or FILE:LINE (default: the training loader)",
	})
}

// parse returns the options that the flags and arguments give.
func (f *targetFlags) parse(cmd *cobra.Command, arguments []string, progress *view.Progress) (session.Options, error) {
	options := f.options
	if cmd.Flags().Changed("seed") {
		options.Seed = &f.seed
	}
	if f.cacheSize != python.NoCacheBound {
		options.Request.CacheSize = &f.cacheSize
	}
	if f.verbose {
		options.Request.Output = progress
	}
	options.Starting = func(name string) { progress.Say("Starting %s", name) }
	knobs, err := f.knobs(cmd)
	if err != nil {
		return options, err
	}
	options.Request.Knobs = knobs
	if options.Request.Variables, err = addVariables(knobs, f.variables); err != nil {
		return options, err
	}
	for _, pair := range f.sets {
		name, _, _ := strings.Cut(pair, "=")
		name = strings.TrimSpace(name)
		options.Request.Set = append(options.Request.Set, knobNamed(name))
	}
	options.Request.Say = func(line string) { progress.Say("%s", line) }
	switch dash := cmd.ArgsLenAtDash(); {
	case dash < 0 && isAttached(cmd):
		attach(cmd, &options.Request)
	case dash < 0:
		err = options.Request.SetArguments(arguments)
	case dash > 0 || len(arguments) == 0:
		err = errors.New("give either a target, or -- and a command: feedtune tune -- python train.py")
	default:
		options.Request.Command = arguments
	}
	return options, err
}

var knobName = regexp.MustCompile(`^[\pL_][\pL\pN_]*$`)

// knobNamed also takes DataLoader's name for a knob.
func knobNamed(name string) string {
	for _, knob := range probe.KnownKnobs() {
		if knob.Argument == name {
			return knob.Name
		}
	}
	return name
}

func (f *targetFlags) knobs(cmd *cobra.Command) (map[string]string, error) {
	knobs := map[string]string{}
	for _, param := range slices.Concat(f.params, f.sets) {
		name, values, paired := strings.Cut(param, "=")
		if name = strings.TrimSpace(name); !paired || !knobName.MatchString(name) {
			return nil,
				fmt.Errorf("--param %.60q is not NAME=VALUES; write it like --param pin_memory=true,false", name)
		}
		if name == probe.CacheSize {
			return nil, errors.New("feedtune works out the cache's size by itself; bound it with --cache-size")
		}
		knobs[knobNamed(name)] = values
	}
	for _, knob := range probe.StandardKnobs() {
		if flag := cmd.Flags().Lookup(strings.TrimPrefix(target.FlagOf(knob), "--")); flag != nil && flag.Changed {
			knobs[knob] = flag.Value.String()
		}
	}
	return knobs, nil
}

// addVariables returns the names of the pairs, sorted.
func addVariables(knobs map[string]string, pairs []string) (names []string, err error) {
	for _, pair := range pairs {
		name, values, paired := strings.Cut(pair, "=")
		if name = strings.TrimSpace(name); !paired || !knobName.MatchString(name) {
			return nil, fmt.Errorf("--env %.60q is not NAME=VALUES; write it like --env OMP_NUM_THREADS=1,2,4", name)
		}
		if _, isTaken := knobs[name]; isTaken && !slices.Contains(names, name) {
			return nil, fmt.Errorf("%s is given as a knob and in --env; give it once", name)
		}
		knobs[name], names = values, append(names, name)
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}
