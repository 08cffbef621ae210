package python

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/feedtune/feedtune/probe"
)

const maxEventBytes = 1 << 20

// An event is one line from an agent. Which fields are set depends on Event.
type event struct {
	Event string `json:"event"`
	// member is the agent's place in its team.
	member int

	Signature Signature         `json:"signature"`
	Script    Found             `json:"script"`
	Versions  map[string]string `json:"versions"`

	FactoryTime     time.Duration `json:"factory_ns"`
	Effective       probe.Config  `json:"effective"`
	EpochSamples    int           `json:"epoch_samples"`
	RestartsWorkers bool          `json:"restarts_workers"`
	ForksWorkers    bool          `json:"forks_workers"`
	Opaque          bool          `json:"opaque"`
	Shards          int           `json:"shards"`

	SharedBytes  int64 `json:"shared_bytes"`
	PrivateBytes int64 `json:"private_bytes"`
	SharedParts  int64 `json:"shared_parts"`

	Batches      [][4]int64         `json:"batches"`
	Fetched      int                `json:"fetched"`
	Doubt        string             `json:"doubt"`
	Fingerprints probe.Fingerprints `json:"fingerprints"`
	probe.Failure
}

func parseEvent(line []byte) event {
	var e event
	impossible := func(row [4]int64) bool { return slices.Min(row[:]) < 0 || slices.Max(row[:]) > 1<<56 }
	if json.Unmarshal(line, &e) != nil || slices.ContainsFunc(e.Batches, impossible) {
		return foreignLine("something else")
	}
	return e
}

func foreignLine(what string) event {
	return event{Event: "failed", Failure: probe.Failure{
		Message: "the agent's pipe carried " + what,
		Remedy:  "Keep your code from writing to file descriptors that it did not open.",
	}}
}

// gone is the event of an agent whose pipe has closed.
const gone = "gone"

// A team is the agents of all ranks. Their events arrive on one channel.
type team struct {
	commands []io.WriteCloser
	sources  []io.Closer
	events   chan event
	closed   chan struct{}
	readers  sync.WaitGroup
}

func newTeam() *team { return &team{events: make(chan event, 16), closed: make(chan struct{})} }

func (t *team) add(commands io.WriteCloser, events io.ReadCloser) {
	member := len(t.commands)
	t.commands, t.sources = append(t.commands, commands), append(t.sources, events)
	t.readers.Go(func() {
		lines := bufio.NewScanner(events)
		lines.Buffer(nil, maxEventBytes)
		for alive := true; alive; {
			e := event{Event: gone}
			if alive = lines.Scan(); alive {
				e = parseEvent(lines.Bytes())
			} else if errors.Is(lines.Err(), bufio.ErrTooLong) {
				e = foreignLine("a line over the limit of 1 MiB")
			}
			e.member = member
			select {
			case t.events <- e:
			case <-t.closed:
				return
			}
		}
	})
}

// send ignores a broken pipe: that agent has died, which next reports.
func (t *team) send(command map[string]any) {
	for _, pipe := range t.commands {
		_ = json.NewEncoder(pipe).Encode(command)
	}
}

// errGone is an agent's end, which its owner explains from the process.
type errGone struct{ member int }

func (errGone) Error() string { return "the agent has ended" }

// next returns the next event of any agent. An agent's failure is a *probe.Failure.
func (t *team) next(ctx context.Context) (event, error) {
	select {
	case <-ctx.Done():
		return event{}, context.Cause(ctx)
	case e := <-t.events:
		return e, e.err()
	}
}

func (e event) err() error {
	switch e.Event {
	case gone:
		return errGone{e.member}
	case "failed":
		e.Code = probe.Crashed
		return &e.Failure
	}
	return nil
}

// collect returns one event of a kind from each agent, and passes over all others.
func (t *team) collect(ctx context.Context, kind string) ([]event, error) {
	found := make([]event, len(t.commands))
	for missing := len(found); missing > 0; {
		e, err := t.next(ctx)
		if err != nil {
			return nil, err
		}
		if e.Event == kind {
			found[e.member] = e
			missing--
		}
	}
	return found, nil
}

func (t *team) close() {
	close(t.closed)
	for i := range t.commands {
		_, _ = t.commands[i].Close(), t.sources[i].Close() // pipes hold nothing that could be lost
	}
	t.readers.Wait()
}
