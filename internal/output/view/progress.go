package view

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/objectives/replay"
	"github.com/feedtune/feedtune/tuner"
)

// A Progress reports a running study: on a terminal in one line that is redrawn,
// and elsewhere in a plain line for each trial. It must be closed.
type Progress struct {
	out *os.File
	// stop is nil unless out is a terminal.
	stop    chan struct{}
	stopped sync.WaitGroup

	mu     sync.Mutex
	latest tuner.Progress
	since  time.Time
}

// NewProgress returns a Progress that writes to out.
func NewProgress(out *os.File) *Progress {
	p := &Progress{out: out, since: time.Now()}
	if term.IsTerminal(int(out.Fd())) && os.Getenv("TERM") != "dumb" {
		p.stop = make(chan struct{})
		p.stopped.Go(p.tick)
	}
	return p
}

const clearLine = "\r\x1b[K"

func (p *Progress) tick() {
	ticker := time.NewTicker(500 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case <-p.stop:
			_, _ = io.WriteString(p.out, clearLine)
			return
		case <-ticker.C:
			p.mu.Lock()
			p.draw()
			p.mu.Unlock()
		}
	}
}

// Write prints text that stays, above the live line.
func (p *Progress) Write(text []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stop != nil {
		_, _ = io.WriteString(p.out, clearLine)
	}
	return p.out.Write(text)
}

// Say prints one line that stays.
func (p *Progress) Say(format string, arguments ...any) {
	fmt.Fprintln(p, oneLine(fmt.Sprintf(format, arguments...)))
}

// Began says what a study is about to search.
func (p *Progress) Began(name string, definition studies.Definition, resumed bool) {
	verb := "Study"
	if resumed {
		verb = "Resuming the study"
	}
	p.Say("%s %s, seed %d, on %g cores: %s", verb, name, definition.Seed, definition.Host.Cores, definition.Space)
	if definition.Start != nil {
		p.Say("An earlier study's answer is tried first: %s", definition.Start)
	}
	if len(definition.Host.Missing) > 0 {
		p.Say("Not measured on this system: %s", strings.Join(definition.Host.Missing, "; "))
	}
}

// Recorded reports one run of a recording.
func (p *Progress) Recorded(done, total int, point replay.Point) {
	outcome := Rate(point.Rate) + " samples/s"
	if point.Failure != "" {
		outcome = "failed: " + point.Failure
	}
	p.Say("[%d/%d] %s: %s", done, total, point.Config, outcome)
}

// Update takes the tuner's reports.
func (p *Progress) Update(update tuner.Progress) {
	if update.Done && (p.stop == nil || update.Trial.Error != nil) {
		p.Say("%s", trialLine(update))
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.latest, p.since = update, time.Now()
	if p.stop != nil {
		p.draw()
	}
}

func trialLine(update tuner.Progress) string {
	trial := update.Trial
	line := fmt.Sprintf("[%3.0f s left] trial %d (%s) %s: ", update.Left.Seconds(), update.Number, trial.Phase,
		trial.Config)
	switch {
	case trial.Error != nil:
		return line + stateOf(trial) + ": " + trial.Error.Message
	case trial.Rate == 0:
		return line + "out of time"
	case stateOf(trial) != studies.Complete:
		return line + Rate(trial.Rate) + " samples/s, " + stateOf(trial)
	}
	return line + Rate(trial.Rate) + " samples/s"
}

func (p *Progress) draw() {
	update, waited := p.latest, time.Since(p.since)
	line := fmt.Sprintf("working, %.0f s", waited.Seconds())
	if update.Started {
		line = fmt.Sprintf("%.0f s left", max(0, update.Left-waited).Seconds())
	}
	if update.Leader != nil {
		line += " | best " + Rate(update.LeaderRate) + "/s"
	}
	if update.Number > 0 {
		line += fmt.Sprintf(" | %s %d: %s", update.Trial.Phase, update.Number, update.Trial.Config)
	}
	// A line that wraps cannot be redrawn.
	if width, _, err := term.GetSize(int(p.out.Fd())); err == nil && width > 1 {
		line = fmt.Sprintf("%.*s", width-1, line)
	}
	_, _ = io.WriteString(p.out, clearLine+line)
}

// Close removes the live line.
func (p *Progress) Close() {
	if p.stop != nil {
		close(p.stop)
		p.stopped.Wait()
	}
}
