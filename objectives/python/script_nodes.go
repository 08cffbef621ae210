package python

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"sync"

	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/objectives/python/internal/agent"
	"github.com/feedtune/feedtune/objectives/python/internal/nodes"
	"github.com/feedtune/feedtune/probe"
)

var errInvited = errors.New("another node leads the study")

// A role is what this feedtune is in a job that has several. Its agents' meetings decide that.
type role struct {
	mu        sync.Mutex
	node      string
	feedtunes int
	// One of these is set, in such a job.
	leader     *nodes.Leader
	invitation *nodes.Invitation
	// interrupt ends the wait for a start.
	interrupt context.CancelCauseFunc
}

func (r *role) get() (*nodes.Leader, *nodes.Invitation) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.leader, r.invitation
}

func (r *role) interruptible(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.interrupt = cancel
	return ctx, func() { cancel(nil) }
}

func (r *role) endStart(cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.interrupt(cause)
}

// meet answers one agent. An agent that gets no answer waits until it is killed.
func (l *scriptLauncher) meet(connection net.Conn) {
	var meeting nodes.Meeting
	if json.NewDecoder(connection).Decode(&meeting) != nil {
		_ = connection.Close()
		return
	}
	invitation, err := l.takeRole(meeting)
	if err != nil {
		l.role.endStart(err)
	}
	if invitation != nil {
		_, _ = json.NewEncoder(connection).Encode(invitation), connection.Close() // the agent may have been killed
	}
}

func (l *scriptLauncher) takeRole(meeting nodes.Meeting) (*nodes.Invitation, error) {
	r := &l.role
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case meeting.Feedtunes == 0:
		return nil, &probe.Failure{Code: probe.Crashed,
			Message: "some of the job's ranks run without feedtune, so their writes are real",
			Remedy:  "Start the same feedtune command on every node."}
	case r.leader != nil:
		return &r.leader.Invitation, nil
	case r.invitation != nil:
		return r.invitation, nil
	}
	r.feedtunes, r.node = meeting.Feedtunes, host.Name()
	if meeting.NodeRank != "" {
		r.node += fmt.Sprintf(" (node rank %s)", meeting.NodeRank)
	}
	if r.invitation = meeting.Invitation; r.invitation != nil {
		return r.invitation, errInvited
	}
	var err error
	r.leader, err = nodes.Lead(nodes.LeaderOptions{Host: meeting.Host, Ranks: l.connections, OnFailure: r.endStart,
		OnLost: func(err error) {
			r.endStart(err)
			if l.options.Abort != nil {
				l.options.Abort(err)
			}
		}})
	if err != nil {
		return nil, err
	}
	return &r.leader.Invitation, nil
}

func (l *scriptLauncher) checkFollowers() error {
	if leader, _ := l.role.get(); leader != nil && leader.Followers() < l.role.feedtunes-1 {
		return fmt.Errorf("only %d of the job's %d other feedtunes reached this one at %s; let the nodes connect to "+
			"each other on any port",
			leader.Followers(), l.role.feedtunes-1, leader.Address)
	}
	return nil
}

// OwnNode implements agent.Spread.
func (l *scriptLauncher) OwnNode() string {
	if leader, _ := l.role.get(); leader == nil {
		return ""
	}
	return l.role.node
}

// UseElsewhere implements agent.Spread.
func (l *scriptLauncher) UseElsewhere() host.Resources {
	leader, _ := l.role.get()
	return leader.Use()
}

// Follows reports whether another node of the job leads the study. The script can then only Follow.
func (s *Script) Follows() bool {
	_, invitation := s.launcher.role.get()
	return invitation != nil
}

// Follow runs this node's part of the job, until the leader's study is over.
func (s *Script) Follow(ctx context.Context) error {
	l := s.launcher
	return probe.Redacted(nodes.Follow(ctx, *l.role.invitation, l.role.node, ownPart{l}, l.connections))
}

// ownPart is the nodes.Job of a follower.
type ownPart struct{ *scriptLauncher }

func (p ownPart) Restart(aim agent.Aim) error {
	p.aim = aim
	return p.startJob()
}

func (p ownPart) Kill() { p.kill() }

func (p ownPart) Running() (pid int, exited <-chan struct{}) {
	if p.job == nil {
		return 0, nil
	}
	return p.job.Pid(), p.job.Exited()
}

func (p ownPart) Failure() *probe.Failure {
	failure, _ := errors.AsType[*probe.Failure](probe.Redacted(p.endOfJob()))
	return failure
}
