package live

import (
	"runtime"
	"slices"
	"time"

	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/tuner"
)

// checkSeconds are the least times that the check gets, one after the other, until it can tell.
var checkSeconds = []float64{4, 20, 120}

// The check needs as long as checkSamples take to load, or more where its workers share cores.
const checkSamples = 120

// A gate lets no settings through that have not passed the check of the same training. The ranks of a node share one for each loader.
type gate struct {
	passed  []int
	samples int
	// The check with that many workers is running until then.
	running  int
	deadline time.Time
	attempts int
	// reason, once set, says why the loader keeps its own settings.
	reason   string
	warnings []probe.Warning
	// knob is the added one that the running check is about, if any. refusals says why each that was checked may not be used, or has "".
	knob     string
	refusals map[string]string
}

// knobFor returns an added knob of some settings that has not passed its check, or "".
func (g *gate) knobFor(l *loader, wanted Settings) string {
	for _, knob := range wanted.Added.config().Names() {
		if refusal, isChecked := g.refusals[knob]; l.Settings.Added.config()[knob] == nil && (!isChecked || refusal != "") {
			return knob
		}
	}
	return ""
}

func (g *gate) concludeKnob(found probe.Comparison) {
	switch warning := tuner.JudgeKnob(g.knob, found); {
	case warning != nil:
		g.refusals[g.knob], g.warnings, g.attempts = warning.Message, append(g.warnings, *warning), 0
	case found.Unchecked == "":
		g.refusals[g.knob], g.attempts = "", 0
	case g.attempts == len(checkSeconds)-1:
		g.refusals[g.knob], g.attempts = "the same training could not be checked, since "+found.Unchecked, 0
	default:
		g.attempts++
	}
}

// countFor returns the workers with which to check some settings, or 0 if they need no further check.
func (g *gate) countFor(l *loader, wanted Settings) int {
	own, start := l.control.Own, l.Settings
	switch {
	case wanted.Workers == own.Workers && wanted.Prefetch == own.Prefetch || wanted == start || wanted.Workers == 0:
		return 0
	case l.Stream && (wanted.Workers == own.Workers || slices.Contains(g.passed, wanted.Workers)):
		return 0
	case l.Stream:
		return wanted.Workers
	}
	// One more than its own shows what was written for that count.
	count := max(2, min(wanted.Workers, own.Workers+1))
	if slices.ContainsFunc(g.passed, func(passed int) bool { return passed >= count }) {
		return 0
	}
	return count
}

// begin returns the command for a check, or nil while one is running.
func (g *gate) begin(l *loader, count int, knob string) *check {
	const grace = 30 * time.Second
	if g.running > 0 && time.Now().After(g.deadline) {
		g.conclude(l, probe.Comparison{Unchecked: "the copy of the process that read the loader ended"})
	}
	if g.running > 0 || g.reason != "" {
		return nil
	}
	latest := l.ledger.moments[len(l.ledger.moments)-1]
	crowding := max(1, float64(count)/float64(runtime.NumCPU()))
	needed := checkSamples * crowding * latest.Load / float64(max(1, latest.Samples))
	seconds := max(checkSeconds[g.attempts], float64(1+g.attempts)*needed)
	g.running, g.deadline = count, time.Now().Add(time.Duration(seconds)*time.Second+grace)
	command := &check{"check", settingsOf(count, usualPrefetch), knob, seconds}
	if g.knob = knob; knob != "" {
		wanted := l.control.Wanted
		command.Settings = wanted.with(min(1, wanted.Workers), usualPrefetch)
	}
	return command
}

func (g *gate) conclude(l *loader, found probe.Comparison) {
	count := g.running
	if g.running = 0; count == 0 {
		return
	}
	if g.knob != "" {
		g.concludeKnob(found)
		return
	}
	own, tried := l.control.Own.config(), Settings{Workers: count, Prefetch: usualPrefetch}.config()
	persists := l.Found.Settings[probe.PersistentWorkers] == true
	own[probe.PersistentWorkers], tried[probe.PersistentWorkers] = persists, persists
	warnings, fails := tuner.Judge(own, tried, found)
	switch {
	case fails:
		g.reason, g.warnings = warnings[0].Message, warnings
	case slices.Contains(found.Faults, "sampler_draws"):
		g.reason = "its sampler draws from a global generator as it goes, so reading further ahead would change the order. Give the sampler a generator of its own"
	case found.Caches && (own.InProcess() || persists):
		g.reason = "the dataset keeps what it has read, and new workers would lose that cache"
	case found.Unchecked == "":
		g.passed, g.samples, g.attempts = append(g.passed, count), max(g.samples, found.Samples), 0
	case len(found.Faults) > 0 || g.attempts == len(checkSeconds)-1:
		g.reason = "the same training could not be checked, since " + found.Unchecked
	default:
		g.attempts++
	}
}
