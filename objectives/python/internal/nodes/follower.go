package nodes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/objectives/python/internal/agent"
	"github.com/feedtune/feedtune/probe"
)

// A Job is this node's part. It is running when Follow is called.
type Job interface {
	Restart(agent.Aim) error
	Kill()
	// Running returns its first process and what tells of its end, or 0 and nil.
	Running() (pid int, exited <-chan struct{})
	// Failure says why it has exited, or is nil if it came to its end.
	Failure() *probe.Failure
}

const (
	memoryInterval = 100 * time.Millisecond
	// The use of all resources is read at every so many looks at the memory.
	looksPerReading = 5
)

// Follow obeys the leader until its study is over, and relays the agents that connect.
func Follow(ctx context.Context, invitation Invitation, node string, job Job, ranks <-chan agent.Connection) error {
	greeting := hello{Token: invitation.Token, Node: node}
	leader, err := dial(ctx, invitation, greeting)
	if err != nil {
		return err
	}
	defer leader.Close()
	if err := leader.receive(&Order{}); err != nil {
		return fmt.Errorf(
			"the feedtune on the job's first node did not admit this one: %w; run the same version on every node", err)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	orders := listen(ctx, cancel, leader)
	ticker, guard := time.NewTicker(memoryInterval), probe.NewMemoryGuard()
	defer ticker.Stop()
	end := func(failure *probe.Failure) error {
		job.Kill()
		return leader.send(report{Ended: true, Failure: failure})
	}
	greeting.Start = 1
	for looks := 0; err == nil; {
		pid, exited := job.Running()
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case rank := <-ranks:
			err = relay(ctx, invitation, greeting, rank)
		case <-exited:
			err = end(job.Failure())
		case <-ticker.C:
			if failure := guard.Check(); failure != nil && pid != 0 {
				err = end(failure)
			} else if looks++; looks%looksPerReading == 0 && pid != 0 {
				err = leader.send(report{Use: new(host.ReadResources(ctx, pid, false))})
			}
		case order := <-orders:
			switch job.Kill(); {
			case order.Done:
				return nil
			case order.Start != nil:
				greeting.Start++
				err = job.Restart(*order.Start)
			default:
				err = leader.send(report{})
			}
		}
	}
	return err
}

func listen(ctx context.Context, cancel context.CancelCauseFunc, leader link) <-chan Order {
	orders := make(chan Order)
	go func() {
		for order := (Order{}); !order.Done; {
			if order = (Order{}); leader.receive(&order) != nil {
				cancel(errors.New("the feedtune on the job's first node has gone; see what it printed"))
				return
			}
			select {
			case orders <- order:
			case <-ctx.Done():
				return
			}
		}
	}()
	return orders
}

func dial(ctx context.Context, invitation Invitation, greeting hello) (link, error) {
	connection, err := (&net.Dialer{Timeout: patience}).DialContext(ctx, "tcp", invitation.Address)
	if err != nil {
		return link{},
			fmt.Errorf("cannot reach the feedtune on the job's first node: %w; let the nodes connect to each other "+
				"on any port", err)
	}
	leader := newLink(connection)
	return leader, leader.send(greeting)
}

func relay(ctx context.Context, invitation Invitation, greeting hello, rank io.ReadWriteCloser) error {
	leader, err := dial(ctx, invitation, greeting)
	if err != nil {
		return err
	}
	pass := func(to io.WriteCloser, from io.Reader) {
		_, _ = io.Copy(to, from) // either side learns of the other's end from the close
		_ = to.Close()
	}
	go pass(leader, rank)
	go pass(rank, leader)
	return nil
}
