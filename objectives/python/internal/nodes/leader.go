package nodes

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/objectives/python/internal/agent"
	"github.com/feedtune/feedtune/probe"
)

// LeaderOptions are the arguments of Lead.
type LeaderOptions struct {
	// Host is the name or address at which the job reaches this node.
	Host string
	// Ranks gets the agents of the other nodes.
	Ranks chan<- agent.Connection
	// OnFailure is called when a follower's part of the job fails, and OnLost when the follower itself is gone.
	OnFailure, OnLost func(error)
}

// A Leader gives orders to its followers. It must be closed.
type Leader struct {
	Invitation
	options  LeaderOptions
	listener net.Listener
	closed   chan struct{}

	mu        sync.Mutex
	followers []*follower
	starts    int
	use       host.Resources
	lost      error
}

type follower struct {
	link
	node    string
	stopped chan struct{}
	ended   chan *probe.Failure
}

// Lead listens on a free port of the one address that the job uses.
func Lead(options LeaderOptions) (*Leader, error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", net.JoinHostPort(options.Host, "0"))
	if err != nil {
		return nil,
			fmt.Errorf("cannot listen for the job's other nodes: %w; give the launcher an address of its first node",
				err)
	}
	address := net.JoinHostPort(options.Host, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	l := &Leader{
		Invitation: Invitation{address, rand.Text()}, options: options, listener: listener,
		closed: make(chan struct{}), starts: 1,
	}
	go func() {
		for connection, err := listener.Accept(); err == nil; connection, err = listener.Accept() {
			go l.admit(newLink(connection))
		}
	}()
	return l, nil
}

func (l *Leader) admit(from link) {
	var greeting hello
	_ = from.SetReadDeadline(time.Now().Add(patience))
	isInvited := from.receive(&greeting) == nil &&
		subtle.ConstantTimeCompare([]byte(greeting.Token), []byte(l.Token)) == 1
	_ = from.SetReadDeadline(time.Time{})
	f := &follower{from, greeting.Node, make(chan struct{}, 1), make(chan *probe.Failure, 1)}
	l.mu.Lock()
	isCurrent := greeting.Start == l.starts
	if isInvited && greeting.Start == 0 {
		l.followers = append(l.followers, f)
	}
	l.mu.Unlock()
	switch {
	case isInvited && greeting.Start == 0:
		_ = from.send(Order{}) // it is admitted, and a broken link shows below
		l.hear(f)
	case isInvited && isCurrent:
		select {
		case l.options.Ranks <- agent.Connection{ReadWriteCloser: from, Node: greeting.Node}:
			return
		case <-l.closed:
		}
	}
	_ = from.Close()
}

func (l *Leader) hear(f *follower) {
	defer close(f.stopped)
	defer close(f.ended)
	for {
		var news report
		switch err := f.receive(&news); {
		case err != nil:
			l.lose(f)
			return
		case news.Use != nil:
			l.mu.Lock()
			l.use = l.use.Fullest(*news.Use)
			l.mu.Unlock()
		case news.Ended:
			if news.Failure != nil {
				news.Failure.Message = "on " + f.node + ", " + news.Failure.Message
				l.options.OnFailure(news.Failure)
			}
			offer(f.ended, news.Failure)
		default:
			offer(f.stopped, struct{}{})
		}
	}
}

func offer[T any](to chan T, value T) {
	select {
	case to <- value:
	default:
	}
}

func (l *Leader) lose(f *follower) {
	select {
	case <-l.closed:
	default:
		err := fmt.Errorf(
			"the feedtune on %s has gone; start the same command on every node again, with --study to resume", f.node)
		l.mu.Lock()
		l.lost = err
		l.mu.Unlock()
		l.options.OnLost(err)
	}
}

func (l *Leader) all() []*follower {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.followers)
}

// Followers returns how many have joined.
func (l *Leader) Followers() int { return len(l.all()) }

// Start has them start the job again.
func (l *Leader) Start(aim agent.Aim) error {
	l.mu.Lock()
	l.starts++
	lost := l.lost
	l.mu.Unlock()
	if lost != nil {
		return lost
	}
	for _, f := range l.all() {
		select {
		case <-f.ended: // that was the last start's
		default:
		}
		_ = f.send(Order{Start: &aim}) // hear reports a broken link
	}
	return nil
}

// Stop returns once they have ended their processes.
func (l *Leader) Stop() {
	for _, f := range l.all() {
		_ = f.send(Order{}) // hear reports a broken link
	}
	for _, f := range l.all() {
		select {
		case <-f.stopped:
		case <-time.After(patience):
			_ = f.Close()
		}
	}
}

// Ended says why a rank on that node has gone. It returns nil for a job that came to its end.
func (l *Leader) Ended(node string) error {
	limit := time.After(patience)
	for _, f := range l.all() {
		if f.node != node {
			continue
		}
		select {
		case failure, isThere := <-f.ended:
			if failure != nil {
				return failure
			} else if isThere {
				continue
			}
		case <-limit:
		}
		return &probe.Failure{
			Code: probe.Crashed, Message: "a rank on " + node + " has ended",
			Remedy: "See what feedtune printed on that node.",
		}
	}
	return nil
}

// Use returns the highest use on their nodes since the last call.
func (l *Leader) Use() (use host.Resources) {
	l.mu.Lock()
	defer l.mu.Unlock()
	use, l.use = l.use, use
	return use
}

// Close tells them that the study is over.
func (l *Leader) Close() {
	close(l.closed)
	_ = l.listener.Close()
	for _, f := range l.all() {
		_, _ = f.send(Order{Done: true}), f.Conn.(*net.TCPConn).CloseWrite() // a full close could drop the order unread
	}
	for _, f := range l.all() {
		select {
		case <-f.stopped:
		case <-time.After(time.Second):
		}
		_ = f.Close()
	}
}
