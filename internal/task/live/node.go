// Package live is the tuner of `run --live`. One runs beside the job on each node, hears from each
// loader of each rank, and tells it which settings to have.
package live

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/feedtune/feedtune/internal/decide/online"
	"github.com/feedtune/feedtune/internal/host"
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
	// Finish gets it at the end, and returns the job's last lines. Stderr is the job's, for a job that cannot say them.
	Finish func(*studies.Study) string
	Stderr io.Writer
	// Watches leaves each loader as it is.
	Watches bool
}

const mostChanges = 100

// A loader is one of one rank.
type loader struct {
	hello
	link    net.Conn
	control *online.Controller
	// changes holds the latest that were kept.
	changes []studies.LiveChange
	sent    online.Settings
	// reason says why it loads in its own way, and tight what it has been said to lack.
	reason, tight string
	hasEnded      bool
	hasHits       bool
	uncached      string
	profiles      []profile
	// passes holds each whose number is a multiple of passStep.
	passes   []studies.Pass
	passStep int
}

type node struct {
	Options
	began   time.Time
	loaders []*loader
	// ranks counts those that have each loader, by its key.
	ranks  map[string]int
	gauge  gauge
	others otherJobs
	// rootPIDs is for rootsFor ranks.
	rootPIDs []int
	rootsFor int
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
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	packets := accept(ctx, listener)
	var last net.Conn
	isGone := false
	for lonely := time.After(time.Minute); last == nil && ctx.Err() == nil; {
		select {
		case p := <-packets:
			lonely, last, isGone = nil, n.handle(ctx, p), p.isLast
		case <-lonely:
			cancel()
		case <-ctx.Done():
		}
	}
	_ = listener.Close() // a later process of the job starts a tuner of its own
	if study := n.study(); study != nil {
		study.Finished = true
		if line := n.Finish(study); last != nil && !isGone {
			send(last, say{"say", line})
		} else { // a signal has ended the job, or this tuner
			_, _ = fmt.Fprintln(n.Stderr, "feedtune:", strings.ReplaceAll(line, "\n", "\nfeedtune: "))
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
	own := online.SettingsOf(h.Found.Settings.Int(probe.Workers), h.Found.Settings.Int(probe.Prefetch))
	bounds := online.Bounds{
		Specs: n.Specs, EpochBatches: h.EpochBatches, Offers: h.Offers, Tensors: int(h.Tensors),
		Stream: h.Found.Stream, FixedWorkers: h.FixedWorkers, CanPersist: h.CanPersist,
	}
	l := &loader{hello: h, link: link, control: online.NewController(own, h.Settings, bounds), sent: h.Settings}
	if n.Watches {
		l.control.Freeze()
	}
	l.control.History.EarlierRate = n.OwnRates[h.Found.Key]
	l.control.History.Clock = func() float64 { return time.Since(n.began).Seconds() }
	if !slices.ContainsFunc(n.loaders, func(o *loader) bool { return o.Found.Key == h.Found.Key && o.PID == h.PID }) {
		n.ranks[h.Found.Key]++
	}
	n.loaders = append(n.loaders, l)
	return l
}

func (n *node) hear(ctx context.Context, l *loader, event any) {
	switch event := event.(type) {
	case *probe.Stacks:
		l.addProfile(*event)
	case *online.Report:
		if l.uncached = event.Uncached; event.CacheSaved > event.CacheStored && !l.hasHits {
			l.hasHits, l.profiles = true, nil // they show work that is now spared
		}
		l.addToPass(event.PassNumber, time.Since(n.began).Seconds(), event.Seconds)
		n.others.sample(n.roots(), l.control.Current == l.control.Own && l.changes == nil)
		if made := l.control.Observe(*event, func() online.Headroom { return n.headroomOf(ctx, l) }); made != nil {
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
	if tight := l.control.Tight; tight != l.tight && !l.control.IsTesting() {
		l.tight = tight
		n.say(l,
			fmt.Sprintf("the step waits for data, but more than %s would leave too little %s", l.control.Good, tight))
	}
	if now := time.Now(); now.After(n.nextStore) {
		n.nextStore = now.Add(min(time.Minute, time.Second+now.Sub(n.began)/30))
		if waiting, _ := l.control.History.Shares(); waiting > probe.FedShare {
			n.headroomOf(ctx, l) // for what the workers have copied
		}
		if study := n.study(); study != nil {
			n.Store(study)
		}
	}
}

func (n *node) announce(l *loader, made online.Change) {
	ranks := float64(n.ranksOf(l))
	noted := studies.LiveChange{
		Seconds: time.Since(n.began).Seconds(), From: made.From.Config(), To: made.To.Config(),
		RateBefore: ranks * made.Before, RateAfter: ranks * made.After, Cause: made.Cause,
	}
	l.changes = append(l.changes[max(0, len(l.changes)+1-mostChanges):], noted)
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

// running returns one loader of each rank that has not ended.
func (n *node) running() map[int]*loader {
	ranks := map[int]*loader{}
	for _, l := range n.loaders {
		if !l.hasEnded {
			ranks[l.PID] = l
		}
	}
	return ranks
}

// roots returns the ranks that no other rank has started, as Lightning's first does. Their trees hold the whole job.
func (n *node) roots() []int {
	ranks := n.running()
	if len(ranks) != n.rootsFor {
		n.rootPIDs, n.rootsFor = slices.Sorted(maps.Keys(ranks)), len(ranks)
		for pid := range ranks {
			children := host.Descendants(pid)
			n.rootPIDs = slices.DeleteFunc(n.rootPIDs, func(other int) bool {
				return other != pid && slices.Contains(children, other)
			})
		}
	}
	return n.rootPIDs
}

func (n *node) headroomOf(ctx context.Context, l *loader) online.Headroom {
	ranks := n.running()
	ranks[l.PID] = l
	n.gauge.refresh(ctx, slices.Sorted(maps.Keys(ranks)), n.roots())
	runs := map[string]int{}
	for _, rank := range ranks {
		runs[rank.Run]++
	}
	// Host is what one `feedtune run` was given. Under srun each task has one, with cores and memory of its own.
	machine, limits := n.Definition.Host, n.Definition.Limits
	cores := min(machine.Cores/float64(runs[l.Run]), n.gauge.coresOf(l.PID))
	if limits.Cores > 0 {
		cores = min(cores, limits.Cores/float64(len(ranks)))
	}
	if machine.IsMemoryPerTask {
		machine.MemoryBytes *= int64(len(runs))
	}
	return n.gauge.headroomOf(l, cores, limits.MaxMemory(machine))
}
