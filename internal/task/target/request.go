package target

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/feedtune/feedtune/internal/base/redact"
	"github.com/feedtune/feedtune/internal/base/shell"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/objectives/python"
	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/stream"
)

// A Request is a target as the user named it. With no Factory, Data, Command,
// Workload or Replay, the target is the built-in loader on generated images.
type Request struct {
	Record
	// Sources and Command may hold secrets. The Record has them masked, in Data and Shown.
	Sources, Command []string
	Protection       string
	// Cache is for a script's probes of the cache, but for the bound, which is in the Record.
	Cache python.RunOptions
	// Caller is the socket of an Attached target.
	Caller *os.File
	// ForCheck says that nothing is searched. The built-in loader may then have ranks, which are read in turn.
	ForCheck bool
	// Output, if set, gets what the user's code prints, and Say gets lines for the user.
	Output io.Writer
	Say    func(string)
	// Abort, if set, is told why no further probe can run.
	Abort func(error)
}

// MaxRanks is the most ranks of a factory.
const MaxRanks = 256

// ColdData in Request.Cold stands for the target's own data.
const ColdData = "<target>"

// SetArguments sorts the positional arguments into a factory or data.
func (r *Request) SetArguments(arguments []string) error {
	for _, argument := range arguments {
		_, err := os.Stat(argument)
		isScript := strings.EqualFold(filepath.Ext(argument), ".py")
		switch {
		case IsAddress(argument):
			r.Sources = append(r.Sources, argument)
		case isScript || err != nil && strings.Contains(argument, ":"):
			if len(arguments) > 1 {
				return fmt.Errorf("a factory must be the only argument, and there are %d; a flag with an optional "+
					"value needs its =, as in --cold=DIR", len(arguments))
			}
			r.Factory = argument
		case err != nil && !strings.ContainsAny(argument, "{*?["):
			return fmt.Errorf("there is no file or folder %s; name a folder of images, shards, or a factory as "+
				"file.py:function", argument)
		default:
			r.Sources = append(r.Sources, argument)
		}
	}
	r.Data = redact.Arguments(r.Sources)
	return nil
}

// IsAddress reports whether a source is remote.
func IsAddress(source string) bool { return strings.Contains(source, "://") }

// IsNamed reports whether the user named a target at all.
func (r Request) IsNamed() bool {
	return r.Factory != "" || r.Data != nil || r.Command != nil || r.Shown != nil || r.Replay != "" || r.Workload != ""
}

// Resolve checks all that can be checked without starting anything, and makes paths absolute.
func (r *Request) Resolve() error {
	specs, err := r.Specs()
	if err != nil {
		return err
	}
	switch {
	case slices.ContainsFunc(r.Set, func(knob string) bool { return len(specs[knob].Values()) != 1 }):
		return errors.New("--set takes one value, without commas; --param takes several")
	case r.Attached && (r.Ranks > 1 || r.Variables != nil):
		return errors.New("ranks and env need a process of their own; tune a script or a factory with the command")
	case slices.ContainsFunc(r.AllowWrite, func(place string) bool {
		return IsAddress(place) && redact.Text(place) != place
	}):
		return errors.New("--allow-write is stored and shown; give only the start of the URL, without its secrets")
	case r.Workload != "" && (r.Factory != "" || r.Data != nil || r.Command != nil || r.Replay != ""):
		return errors.New("--workload is the target; leave out the other one")
	case r.Replay != "" && (r.Factory != "" || r.Data != nil || r.Command != nil):
		return errors.New("--replay is the target; leave out the other one")
	case r.Replay != "" && r.Cold != nil:
		return errors.New("a replay reads no files; leave out --cold")
	case r.RequesterPays && (r.Factory != "" || r.Command != nil):
		return errors.New(
			"--requester-pays is for the built-in loader on s3://; your own code must ask for that itself")
	case r.SamplesPerBatch < 0 || r.SamplesPerBatch > 0 && r.CountBy != "":
		return errors.New("give either --count-by PATH or a --samples-per-batch above 0")
	case r.Ranks < 0 || r.Ranks > MaxRanks || r.Ranks > 1 && r.Factory == "" && (!r.ForCheck || r.Command != nil):
		return fmt.Errorf("--ranks takes 1 to %d, for a factory; a script gets its ranks from its launcher, such as "+
			"torchrun", MaxRanks)
	case r.Samples < 0 || r.Samples > 0 && r.RateRegex != "":
		return errors.New("give either --rate-regex or a --samples above 0")
	case r.Command == nil && (r.Loader != "" || r.RateRegex != "" || r.Samples > 0 || r.Lines):
		return errors.New("--loader, --rate-regex, --samples and --lines are for a command; give one after --")
	case (r.Factory != "" || r.Command != nil) && slices.Contains(r.Cold, ColdData):
		return errors.New("feedtune cannot know which files your code reads; name them, as in --cold=/data/train")
	}
	if err := r.checkVariables(); err != nil {
		return err
	}
	r.Shown = redact.Arguments(r.Command)
	if r.Workload == "" { // a config file may hold them for other commands
		r.DataDir, r.DataSize = "", 0
	}
	if r.Factory != "" && !r.Attached {
		if r.Factory, err = python.ResolveTarget(r.Factory); err != nil {
			return err
		}
		if r.Python, err = python.FindInterpreter(r.Python); err != nil {
			return err
		}
	}
	absolute := func(path *string) {
		if *path != "" && *path != ColdData && !IsAddress(*path) && err == nil {
			*path, err = filepath.Abs(*path)
		}
	}
	absolute(&r.Replay)
	absolute(&r.DataDir)
	for i := range r.Sources {
		absolute(&r.Sources[i])
	}
	r.Data = redact.Arguments(r.Sources)
	for i := range r.Cold {
		absolute(&r.Cold[i])
	}
	for i := range r.AllowWrite {
		absolute(&r.AllowWrite[i])
	}
	return err
}

func (r Request) counting() python.Counting {
	return python.Counting{CountBy: r.CountBy, SamplesPerBatch: r.SamplesPerBatch}
}

// Name identifies a resolved target among the stored studies.
func (r Request) Name() string {
	switch {
	case r.Factory != "":
		return r.Factory
	case r.Command != nil:
		words := redact.Arguments(r.Command)
		for i, word := range words {
			words[i] = shell.Quote(word)
		}
		return strings.Join(words, " ")
	case r.Replay != "":
		return "replay of " + r.Replay
	case r.Workload != "":
		return strings.TrimSuffix("the workload "+r.Workload+" in "+r.DataDir, " in ")
	case r.Data != nil:
		return strings.Join(r.Data, " ")
	}
	return "generated images"
}

// ShortName is a word for the target, such as its file's name.
func (r Request) ShortName() string {
	source, _, _ := strings.Cut(filepath.Base(r.Factory), ":")
	switch {
	case r.Attached:
		source, _, _ = strings.Cut(r.Factory, " ")
		return source
	case r.Factory != "":
		return strings.TrimSuffix(source, ".py")
	case r.Command != nil:
		script := slices.IndexFunc(r.Command, func(word string) bool { return strings.HasSuffix(word, ".py") })
		source = filepath.Base(redact.Text(r.Command[max(0, script)]))
	case r.Replay != "":
		source = filepath.Base(r.Replay)
	case r.Workload != "":
		return r.Workload
	case r.Data != nil:
		source, _, _ = strings.Cut(filepath.Base(stream.Shown(r.Data[0])), "{")
	default:
		return "demo"
	}
	return strings.TrimSuffix(source, filepath.Ext(source))
}

// Specs returns what the user wrote for each knob.
func (r Request) Specs() (map[string]studies.Spec, error) {
	specs := map[string]studies.Spec{}
	for _, knob := range slices.Sorted(maps.Keys(r.Knobs)) {
		text := r.Knobs[knob]
		if pair := knob + "=" + text; redact.Text(pair) != pair {
			return nil, fmt.Errorf("%s looks like a secret, and knobs are stored and shown; pass it in an "+
				"environment variable that is not searched", r.FlagOf(knob))
		}
		spec, err := studies.ParseSpec(knob, text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", r.FlagOf(knob), err)
		}
		specs[knob] = spec
	}
	return specs, nil
}

// FlagOf returns the flag that sets a knob.
func FlagOf(knob string) string {
	if probe.TraitsOf(knob).Role != probe.RoleOpaque {
		return "--" + strings.ReplaceAll(knob, "_", "-")
	}
	return "--param " + knob
}

// FlagOf also knows which knobs are variables.
func (r Record) FlagOf(knob string) string {
	if slices.Contains(r.Variables, knob) {
		return "--env " + knob
	}
	return FlagOf(knob)
}
