// Package agent drives feedtune's agent in the user's Python, in the same way for factories and for scripts.
package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/internal/process/child"
	"github.com/feedtune/feedtune/probe"
)

// A Launcher starts and ends the processes of one kind of target.
type Launcher interface {
	// Start connects an agent for each rank, with those variables in its environment, and returns once they are ready.
	Start(ctx context.Context, ranks *Ranks, variables []string) (*Ready, error)
	// Processes returns those that Start started, until Stop.
	Processes() []*child.Process
	// Ended says why a rank's agent has gone. It returns nil for a job that came to its end.
	Ended(rank int) error
	// Stop ends the processes. They may get up to grace to leave by themselves.
	Stop(ranks *Ranks, grace time.Duration)
	// Arguments turns a configuration into what the agent builds a loader from.
	Arguments(config probe.Config) probe.Config
	// Owns reports whether the user's own code takes an extra knob, so that the agent must leave it.
	Owns(knob string) bool
}

// A Spread is a Launcher whose job may have ranks on other nodes.
type Spread interface {
	// OwnNode names this one, or is "" if there are no others.
	OwnNode() string
	// UseElsewhere returns the highest use on the others since the last call.
	UseElsewhere() host.Resources
}

// Options are the arguments of NewClient.
type Options struct {
	// Scratch is the folder that feedtune and the agents share.
	Scratch *child.Scratch
	// Lockstep says that the ranks train together, so that their nth batches are one step.
	Lockstep bool
	// StopGrace is how long the end of a trial may take.
	StopGrace       time.Duration
	CountBy         string
	SamplesPerBatch int
	// Variables names the knobs that are in the environment.
	Variables []string
	// InParent says that the agents and the step belong to our parent process, all of which is then measured.
	InParent bool
	// Cache is for the trials that ask for one.
	Cache CacheOptions
}

// A Client runs trial after trial on warm processes, and has new ones started
// after a failure. It is for one goroutine.
type Client struct {
	launcher Launcher
	options  Options
	traffic  trafficLog
	versions map[string]string
	// ranks is nil until the next trial needs them.
	ranks     *Ranks
	startTime time.Duration
	// variables are those in which their environment differs from ours.
	variables []string
}

// NewClient starts nothing yet.
func NewClient(launcher Launcher, options Options) *Client {
	return &Client{
		launcher: launcher, options: options, traffic: trafficLog{scratch: options.Scratch.Dir},
		versions: map[string]string{},
	}
}

// Running reports whether there are processes to serve the next trial.
func (c *Client) Running() bool { return c.ranks != nil }

// RestartTime returns what the next trial will spend on starting the processes.
func (c *Client) RestartTime() time.Duration {
	if c.Running() {
		return 0
	}
	return c.startTime
}

// Versions returns the versions of Python and of the libraries imported so far.
func (c *Client) Versions() map[string]string { return maps.Clone(c.versions) }

// SkipTraffic keeps the requests so far out of every probe's count.
func (c *Client) SkipTraffic() { c.traffic.newLines() }

// Start starts the processes, unless they are running.
func (c *Client) Start(ctx context.Context) error {
	if c.Running() {
		return nil
	}
	began := time.Now()
	c.ranks = newRanks()
	ready, err := c.launcher.Start(ctx, c.ranks, c.variables)
	if err != nil {
		return cmp.Or(c.fail(err), err)
	}
	c.startTime = time.Since(began)
	maps.Copy(c.versions, ready.Versions)
	return nil
}

// takeVariables ends the processes if the configuration needs another environment.
func (c *Client) takeVariables(config probe.Config) {
	wanted := slices.DeleteFunc(config.Environment(c.options.Variables), func(variable string) bool {
		return slices.Contains(os.Environ(), variable)
	})
	if !slices.Equal(wanted, c.variables) {
		c.End(cancelGrace)
		c.variables = wanted
	}
}

// End stops the processes, and removes what they left.
func (c *Client) End(grace time.Duration) {
	if c.Running() {
		c.launcher.Stop(c.ranks, grace)
		c.ranks.close()
		c.options.Scratch.RemoveLeftovers()
		c.ranks = nil
	}
}

// fail ends the processes, which after a failure may hold anything, and explains an agent's death or a hang.
func (c *Client) fail(err error) error {
	if gone, ok := errors.AsType[errGone](err); ok {
		err = c.launcher.Ended(gone.rank)
	}
	err = explainHang(err, c.options.Scratch.Dir, c.launcher.Processes()...)
	grace := cancelGrace / 2 // for its exit handlers, which run first
	if failure, ok := errors.AsType[*probe.Failure](err); err == nil || ok && failure.Code == probe.OutOfMemory {
		grace = 0 // it has had its time, or there is none
	}
	c.End(grace)
	return err
}

func (c *Client) arguments(config probe.Config) probe.Config {
	return c.launcher.Arguments(config.Without(c.options.Variables...))
}

func (c *Client) reading(request probe.Request) reading {
	config, seed := request.Config, request.Seed
	return reading{
		Arguments: c.arguments(config), Workers: config[probe.Workers], BatchSize: config[probe.BatchSize],
		OwnWorkers: request.Against[probe.Workers],
		Seed:       seed >> 2, // PyTorch takes signed seeds, and each rank adds its number
		CountBy:    c.options.CountBy, SamplesPerBatch: c.options.SamplesPerBatch,
	}
}

// Survey has every rank read its loader. The settings are the fields of a survey and of its watch, by their
// names in JSON. It returns a folder that holds one for each rank, until the next call, and does so after a failed
// reading too.
func (c *Client) Survey(ctx context.Context, config probe.Config, settings map[string]any) (string, error) {
	c.takeVariables(config)
	if err := c.Start(ctx); err != nil {
		return "", probe.Redacted(err)
	}
	command, watch := survey{reading: c.reading(probe.Request{Config: config})}, surveyWatch{ranks: c.ranks.count()}
	text, err := json.Marshal(settings)
	if err == nil {
		err = errors.Join(json.Unmarshal(text, &command), json.Unmarshal(text, &watch))
	}
	command.Folder = filepath.Join(c.options.Scratch.Dir, "survey")
	if err = errors.Join(err, os.RemoveAll(command.Folder)); err != nil {
		return "", err
	}
	watch.folder = command.Folder
	for _, process := range c.launcher.Processes() {
		watch.pids = append(watch.pids, process.Pid())
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go watch.run(ctx, cancel)
	c.ranks.Send(command)
	if _, err := collect[surveyed](ctx, c.ranks); err != nil {
		return command.Folder,
			probe.Redacted(cmp.Or(c.fail(err),
				errors.New("the job ended while its loader was read; use --verbose to see all that it printed")))
	}
	return command.Folder, nil
}
