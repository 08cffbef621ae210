package agent

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/feedtune/feedtune/probe"
)

const maxEventBytes = 1 << 20

// Ranks are the connections to the agents of one job. Their events arrive on one channel.
type Ranks struct {
	commands []io.WriteCloser
	sources  []io.Closer
	// nodes names where each runs, or is "" for this feedtune's own.
	nodes    []string
	arrivals chan arrival
	closed   chan struct{}
	readers  sync.WaitGroup
}

// An arrival is an event, or the error that stands in its place.
type arrival struct {
	rank  int
	event any
	err   error
}

// errGone is an agent's end, which its Launcher explains from the process.
type errGone struct{ rank int }

func (errGone) Error() string { return "the agent has ended" }

func newRanks() *Ranks { return &Ranks{arrivals: make(chan arrival, 16), closed: make(chan struct{})} }

func (r *Ranks) count() int { return len(r.commands) }

// NodeOf returns the node of a rank that belongs to another feedtune, or "".
func (r *Ranks) NodeOf(rank int) string { return r.nodes[rank] }

func (r *Ranks) add(commands io.WriteCloser, events io.ReadCloser, node string) {
	rank := r.count()
	r.nodes = append(r.nodes, node)
	r.commands, r.sources = append(r.commands, commands), append(r.sources, events)
	r.readers.Go(func() {
		lines := bufio.NewScanner(events)
		lines.Buffer(nil, maxEventBytes)
		for alive := true; alive; {
			a := arrival{rank: rank, err: errGone{rank}}
			if alive = lines.Scan(); alive {
				a.event, a.err = read(lines.Bytes())
			} else if errors.Is(lines.Err(), bufio.ErrTooLong) {
				a.err = foreignLine("a line over the limit of 1 MiB")
			}
			select {
			case r.arrivals <- a:
			case <-r.closed:
				return
			}
		}
	})
}

// read turns what ends a trial into a *probe.Failure.
func read(line []byte) (any, error) {
	event, err := decode(line)
	if err != nil {
		return nil, foreignLine(err.Error())
	}
	switch e := event.(type) {
	case *failed:
		return nil, &probe.Failure{Code: probe.Crashed, Message: e.Message, Detail: e.Detail, Remedy: e.Remedy}
	case *Ready:
		if e.Version != version {
			return nil, &probe.Failure{Code: probe.Crashed,
				Message: fmt.Sprintf("the agent speaks version %d of the protocol, and feedtune %d", e.Version,
					version),
				Remedy: "Take any other feedtune_agent off PYTHONPATH."}
		}
	}
	return event, nil
}

func foreignLine(what string) error {
	return &probe.Failure{Code: probe.Crashed, Message: "the agent's pipe carried " + what,
		Remedy: "Keep your code from writing to file descriptors that it did not open."}
}

// Send ignores a broken pipe: that agent has died, which the next reading reports.
func (r *Ranks) Send(command Command) {
	line, _ := encode(command, "op", command.op()) // a Config holds only what JSON can
	for _, pipe := range r.commands {
		_, _ = pipe.Write(append(line, '\n'))
	}
}

func (r *Ranks) next(ctx context.Context) arrival {
	select {
	case <-ctx.Done():
		return arrival{err: context.Cause(ctx)}
	case a := <-r.arrivals:
		return a
	}
}

// collect returns one event of a kind from each agent, and passes over all others.
func collect[T any](ctx context.Context, r *Ranks) ([]*T, error) {
	found := make([]*T, r.count())
	for missing := len(found); missing > 0; {
		a := r.next(ctx)
		if a.err != nil {
			return nil, a.err
		}
		if event, ok := a.event.(*T); ok {
			found[a.rank] = event
			missing--
		}
	}
	return found, nil
}

// AwaitReady waits for all the agents that were started, and returns what the first one said.
func (r *Ranks) AwaitReady(ctx context.Context) (*Ready, error) {
	ready, err := collect[Ready](ctx, r)
	if err != nil {
		return nil, err
	}
	return ready[0], nil
}

// A Connection leads to an agent. Node is "" unless another feedtune relays it.
type Connection struct {
	io.ReadWriteCloser
	Node string
}

// Accept is AwaitReady for agents that connect by themselves. The others get grace to follow the first, since some
// jobs load on a few ranks only. known is their number at an earlier start, or 0. It returns nil if the job exits
// before that.
func (r *Ranks) Accept(
	ctx context.Context, connections <-chan Connection, exited <-chan struct{}, grace time.Duration, known int,
) (*Ready, error) {
	var first *Ready
	var late <-chan time.Time
	for ready, expected := 0, 1; ready < max(expected, r.count()); {
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-exited:
			return nil, nil
		case <-late:
			expected = 0
		case connection := <-connections:
			r.add(connection, connection, connection.Node)
		case a := <-r.arrivals:
			if failure, ok := errors.AsType[*probe.Failure](a.err); ok {
				return nil, failure
			}
			if event, ok := a.event.(*Ready); ok {
				ready++
				if first == nil {
					first, expected, late = event, cmp.Or(known, event.Ranks), time.After(grace)
				}
			}
		}
	}
	first.Ranks = r.count()
	return first, nil
}

func (r *Ranks) close() {
	close(r.closed)
	for i := range r.commands {
		_, _ = r.commands[i].Close(), r.sources[i].Close() // pipes hold nothing that could be lost
	}
	r.readers.Wait()
}

func (r *Ranks) countHere() (n int) {
	for _, node := range r.nodes {
		if node == "" {
			n++
		}
	}
	return n
}
