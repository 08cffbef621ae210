package python

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"time"

	"github.com/feedtune/feedtune/internal/process/sandbox"
	"github.com/feedtune/feedtune/objectives/python/internal/agent"
	"github.com/feedtune/feedtune/probe"
)

// stepGrace is how long all ranks may take to reach the step at which they switch.
const stepGrace = time.Minute

// ScriptOptions says which training script to tune, and how.
type ScriptOptions struct {
	// Command starts the script, directly or through a launcher or a shell script.
	Command []string
	// Loader is the number, or the FILE:LINE, of the loader to tune. The default is the training loader.
	Loader string
	Counting
	// Protection is "overlay", "landlock", "python" or "none". The default is the
	// strongest available. Writes under AllowWrite are real.
	Protection string
	AllowWrite []string
	// Say, if set, gets a line about the protection before the script starts.
	Say func(string)
	// Output, if set, gets what the script prints.
	Output io.Writer
	// Abort, if set, is told why no further probe can run: another node of the job is gone.
	Abort func(error)
	// Variables names the knobs that are environment variables. A change of one starts the script again.
	Variables []string
	// Cache bounds and places the cache for the probes that use one.
	Cache RunOptions
}

// A Trainer says how a script takes its loader's settings without feedtune.
type Trainer struct {
	// Name is that of the library, or "".
	Name string `json:"name"`
	// Flags holds a knob's name on the script's command line, and Keywords that in the library's function.
	Flags    map[string]string `json:"flags"`
	Keywords map[string]string `json:"keywords"`
}

// Found is what the agent found in a script. It is stored with a study, to find
// the loader again and to notice changes.
type Found struct {
	// Key names the loader in a way that survives edits. Where is for people.
	Key   string `json:"key"`
	Where string `json:"where"`
	// Others lists the script's other loaders.
	Others []string `json:"others,omitempty"`
	// Stepless says that no optimizer step showed it to be the one.
	Stepless bool `json:"stepless"`
	// Settings holds the script's own values of the knobs.
	Settings     probe.Config `json:"settings"`
	LeastWorkers int          `json:"least_workers"`
	// StateFixesWorkers says that its checkpoints can be loaded only with the worker count that saved them.
	StateFixesWorkers bool `json:"state_fixes_workers"`
	// UnknownClass is the loader's, if feedtune has no adapter for it.
	UnknownClass string  `json:"unknown_class"`
	Trainer      Trainer `json:"trainer"`
	// Of all the job's Ranks, Readers take batches. Nodes is the number of its feedtunes, if there are several.
	Ranks   int  `json:"ranks"`
	Readers int  `json:"readers,omitempty"`
	Nodes   int  `json:"nodes,omitempty"`
	HasGPU  bool `json:"has_gpu"`
	// Stream says that the dataset has no indices.
	Stream bool `json:"stream"`
	// Unsharded says that each worker would deliver the whole stream.
	Unsharded bool `json:"unsharded"`
	// EpochSeconds, and CycleSeconds for one step with its wait, are rough guesses from the first steps, or 0.
	CycleSeconds float64 `json:"cycle_seconds"`
	EpochSeconds float64 `json:"epoch_seconds"`
	// TrainedSeconds is how long before it was found the loader had delivered its first batch.
	TrainedSeconds float64 `json:"trained_seconds"`

	File     string            `json:"file"`
	Digest   string            `json:"digest"`
	Data     probe.Config      `json:"data"`
	Versions map[string]string `json:"versions"`
}

// A Script is an unedited training script. Its own loop is fed from a loader that
// is swapped for each trial. It is for one goroutine, and must be closed.
type Script struct {
	launcher *scriptLauncher
	client   *agent.Client
}

// OpenScript starts the script, and returns once its training loader is known, or once it Follows another node.
func OpenScript(ctx context.Context, options ScriptOptions) (*Script, error) {
	if len(options.Command) == 0 {
		return nil, errors.New("there is no command after --; give the one that starts your training")
	}
	box, err := sandbox.New(options.Protection, options.AllowWrite)
	if err != nil {
		return nil, err
	}
	l := &scriptLauncher{options: options, sandbox: box, aim: agent.Aim{Loader: options.Loader}}
	s := &Script{l, l.newClient(options.Counting)}
	switch err = cmp.Or(box.CheckLaunch(options.Command), l.open()); {
	case err != nil:
	case box.Kind == sandbox.Python && !isPython(options.Command[0]):
		err = fmt.Errorf("only the guards in Python protect your files here, and %s is not Python; "+
			"give the Python command itself, or pass --protection none if its writes are safe", options.Command[0])
	default:
		if options.Say != nil {
			options.Say("Protection: " + box.String())
		}
		err = s.client.Start(ctx)
	}
	if err != nil && !errors.Is(err, errInvited) {
		s.Close()
		return nil, probe.Redacted(err)
	}
	if warning := box.CopyWarning(); warning != "" && options.Say != nil {
		options.Say("Warning: " + warning)
	}
	s.client.SkipTraffic() // such as the download of its model
	return s, nil
}

func (l *scriptLauncher) newClient(counting Counting) *agent.Client {
	return agent.NewClient(l, agent.Options{
		Scratch: l.sandbox.Scratch, Lockstep: true, StopGrace: stepGrace, CountBy: counting.CountBy,
		SamplesPerBatch: counting.SamplesPerBatch,
		Variables:       l.options.Variables, Cache: l.options.Cache.cache(),
	})
}

// Found returns what the agent found.
func (s *Script) Found() Found { return s.launcher.found }

// Versions returns the versions of Python and of the script's libraries.
func (s *Script) Versions() map[string]string { return s.client.Versions() }

// Abilities implements probe.Diagnosable.
func (s *Script) Abilities() probe.Abilities {
	// On several nodes the shuffle moves a sample to another node, so that the hits grow from epoch to epoch.
	hasCache := s.launcher.options.Cache.CacheBytes > 0 && !s.Found().Stream && s.Found().Nodes <= 1
	return probe.Abilities{Profile: true, Cached: true, Compare: true, Supply: true, Cache: hasCache}
}

// Run implements probe.Objective.
func (s *Script) Run(ctx context.Context, request probe.Request, recorder *probe.Recorder) error {
	return s.client.Run(ctx, request, recorder)
}

// RestartTime implements probe.Restarter.
func (s *Script) RestartTime() time.Duration { return s.client.RestartTime() }

// Survey is Objective.Survey, on copies of the script's training loader.
func (s *Script) Survey(ctx context.Context, config probe.Config, settings map[string]any) (string, error) {
	return s.client.Survey(ctx, config, settings)
}

// Close kills the script, and discards what it wrote.
func (s *Script) Close() {
	s.client.End(0)
	s.launcher.close()
}

// An Answer is the settings for one loader of a script.
type Answer struct {
	Found  Found        `json:"found"`
	Config probe.Config `json:"config"`
	// Checked says that they passed a study's check of the same training on this loader.
	Checked bool `json:"checked"`
	// BorrowedFrom names a study of another command. The agent then checks that the loader is the same.
	BorrowedFrom string `json:"borrowed_from"`
}

// NoCacheBound leaves the size of the cache to what is spare.
const NoCacheBound = math.MaxInt64

// RunOptions says how a script takes its answers.
type RunOptions struct {
	// Shared gives the nodes without answers those of another. Each node of the job must then have it.
	Shared bool
	// Exact allows only the means that keep every random draw as in the plain job.
	Exact bool
	// CacheBytes bounds the cache, and is 0 for none. CacheFolder, if set, holds all of it.
	CacheBytes  int64
	CacheFolder string
	// SparesMemory keeps it on a disk.
	SparesMemory bool
	// A live job that Watches changes nothing. One that Logs adds its figures to the job's own trackers.
	Watches, Logs bool
	// Fetcher is the command that reads slow files ahead, or nil. ReadAheadFiles bounds its requests in flight.
	Fetcher        []string
	ReadAheadFiles int
}

func (o RunOptions) cache() agent.CacheOptions {
	return agent.CacheOptions{
		Bytes: o.CacheBytes, Folder: o.CacheFolder, InMemory: o.CacheFolder == "" && !o.SparesMemory, Job: rand.Text(),
		Fetcher: append([]string{}, o.Fetcher...), ReadAheadFiles: o.ReadAheadFiles,
	}
}

// AnswersEnvironment returns the variables under which a script runs with the answers, the training loader's first.
func AnswersEnvironment(answers []Answer, options RunOptions) ([]string, error) {
	return agent.HookEnvironment(agent.RunHook{
		Answers: append([]Answer{}, answers...), Shared: options.Shared, Exact: options.Exact, Cache: options.cache(),
	})
}

// LiveEnvironment returns the variables under which a script begins with the answers, and has its loaders, or
// only the named one, tuned while it runs. The first to deliver a batch on each node starts the command tuner.
func LiveEnvironment(answers []Answer, loader string, options RunOptions, tuner []string) ([]string, error) {
	return agent.HookEnvironment(agent.LiveHook{
		Answers: append([]Answer{}, answers...), Loader: loader, Job: rand.Text(), Tuner: tuner, Exact: options.Exact,
		Cache: options.cache(), Watches: options.Watches, Logs: options.Logs,
	})
}

// Changed reports whether the script's file is no longer the one that was tuned.
func (f Found) Changed() bool {
	text, err := os.ReadFile(f.File)
	return f.Digest != "" && (err != nil || fmt.Sprintf("%x", sha256.Sum256(text)) != f.Digest)
}
