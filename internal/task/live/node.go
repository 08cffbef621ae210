package live

import (
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"time"

	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

// Options are what a node's tuner is given.
type Options struct {
	// Definition lacks what only the loaders can tell.
	Definition studies.Definition
	Specs      map[string]studies.Spec
	// OwnRates holds, by a loader's key, the rate of one rank with the job's own settings in an earlier study.
	OwnRates map[string]float64
	// Variables holds the values that an earlier study has given the job's environment.
	Variables probe.Config
	// Store gets the study now and then, and must not wait.
	Store func(*studies.Study)
	// Finish gets it at the end, and returns the job's last line.
	Finish func(*studies.Study) string
}

// A loader is one of one rank.
type loader struct {
	hello
	link    net.Conn
	control *Controller
	ledger  ledger
	sent    Settings
	// reason says why it loads in its own way, and tight what it has been said to lack.
	reason, tight string
	hasEnded      bool
}

type node struct {
	Options
	began   time.Time
	loaders []*loader
	// ranks counts those that have each loader, by its key.
	ranks map[string]int
	gauge gauge
	// links holds the open ones, with their loaders once those have said hello.
	links     map[net.Conn]*loader
	nextStore time.Time
}

// A packet without an event says that its link has opened, or with isLast that it has closed.
type packet struct {
	link   net.Conn
	event  any
	isLast bool
}

// Serve tunes the loaders that connect, until all have ended or ctx has.
func Serve(ctx context.Context, listener net.Listener, options Options) {
	n := &node{Options: options, began: time.Now(), ranks: map[string]int{}, links: map[net.Conn]*loader{}}
	n.gauge.maxMemory = options.Definition.Limits.MaxMemory(options.Definition.Host)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	packets := accept(ctx, listener)
	var last net.Conn
	for lonely := time.After(time.Minute); last == nil && ctx.Err() == nil; {
		select {
		case p := <-packets:
			lonely, last = nil, n.handle(ctx, p)
		case <-lonely:
			cancel()
		case <-ctx.Done():
		}
	}
	_ = listener.Close() // a later process of the job starts a tuner of its own
	if study := n.study(); study != nil {
		study.Finished = true
		if line := n.Finish(study); last != nil {
			send(last, say{"say", line})
		}
	}
	for link := range n.links {
		_ = link.Close()
	}
}

// handle returns the link of the last loader, once that has ended.
func (n *node) handle(ctx context.Context, p packet) (last net.Conn) {
	l, isOpen := n.links[p.link]
	if _, hasEnded := p.event.(*ended); isOpen && (hasEnded || p.isLast) {
		if l != nil {
			l.hasEnded = true
		}
		if len(n.links) == 1 {
			return p.link
		}
		delete(n.links, p.link)
		_ = p.link.Close()
		return nil
	}
	switch event := p.event.(type) {
	case nil:
		if !p.isLast {
			n.links[p.link] = nil
		}
	case *hello:
		n.links[p.link] = n.welcome(p.link, *event)
	default:
		if l != nil {
			n.hear(ctx, l, event)
		}
	}
	return nil
}

func (n *node) welcome(link net.Conn, h hello) *loader {
	own := settingsOf(h.Found.Settings.Int(probe.Workers), h.Found.Settings.Int(probe.Prefetch))
	bounds := Bounds{
		Specs: n.Specs, EpochBatches: h.EpochBatches, Offers: h.Offers, Tensors: int(h.Tensors),
		Stream: h.Found.Stream, FixedWorkers: h.FixedWorkers,
	}
	l := &loader{hello: h, link: link, control: NewController(own, h.Settings, bounds), sent: h.Settings}
	l.ledger.earlierRate = n.OwnRates[h.Found.Key]
	if !slices.ContainsFunc(n.loaders, func(o *loader) bool { return o.Found.Key == h.Found.Key && o.PID == h.PID }) {
		n.ranks[h.Found.Key]++
	}
	n.loaders = append(n.loaders, l)
	return l
}

func (n *node) hear(ctx context.Context, l *loader, event any) {
	room := func() Room { return n.roomOf(ctx, l) }
	switch event := event.(type) {
	case *Report:
		made := l.control.Observe(*event, room)
		l.ledger.record(*event, time.Since(n.began).Seconds(), l.control)
		if made != nil {
			n.announce(l, *made)
		}
	case *lost:
		l.control.Lost(event.Settings, event.Fallback)
		l.sent = event.Fallback
	case *kept:
		l.control.Freeze()
		l.reason, n.nextStore = event.Reason, time.Time{}
	case *paused:
		l.reason, n.nextStore = event.Reason, time.Time{}
	}
	if wanted := l.control.Wanted; wanted != l.sent && send(l.link, change{"change", wanted}) {
		l.sent = wanted
	}
	if tight := l.control.Tight; tight != l.tight && l.control.trial == nil {
		l.tight = tight
		n.say(l, fmt.Sprintf("the step waits for data, but more than %s would leave too little %s", l.control.Good, tight))
	}
	if now := time.Now(); now.After(n.nextStore) {
		n.nextStore = now.Add(min(time.Minute, time.Second+now.Sub(n.began)/30))
		if study := n.study(); study != nil {
			n.Store(study)
		}
	}
}

func (n *node) announce(l *loader, made Change) {
	ranks := float64(n.ranksOf(l))
	noted := studies.LiveChange{
		Seconds: time.Since(n.began).Seconds(), From: made.From.config(), To: made.To.config(),
		RateBefore: ranks * made.Before, RateAfter: ranks * made.After, Cause: made.Cause,
	}
	l.ledger.note(noted)
	n.say(l, noted.String())
	n.nextStore = time.Time{}
}

// say names the loader and the rank where there are several.
func (n *node) say(l *loader, text string) {
	if len(n.ranks) > 1 {
		text = l.Found.Where + ": " + text
	}
	if l.Found.Ranks > 1 {
		text = fmt.Sprintf("rank %d: %s", l.Rank, text)
	}
	send(l.link, say{"say", text})
}

func (n *node) ranksOf(l *loader) int { return n.ranks[l.Found.Key] }

func (n *node) roomOf(ctx context.Context, l *loader) Room {
	pids := map[int]bool{l.PID: true}
	for _, other := range n.loaders {
		if !other.hasEnded {
			pids[other.PID] = true
		}
	}
	n.gauge.refresh(ctx, slices.Collect(maps.Keys(pids)))
	cores := n.Definition.Host.Cores
	if most := n.Definition.Limits.Cores; most > 0 {
		cores = min(cores, most)
	}
	return n.gauge.roomOf(l, cores)
}
