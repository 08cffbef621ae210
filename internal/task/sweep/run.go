package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
	"unicode"

	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/storage"
	"github.com/feedtune/feedtune/tuner"
)

// A Runner runs a plan on this machine, each cell in a `feedtune tune` of its own.
type Runner struct {
	DB      *storage.DB
	Plan    Plan
	Machine host.Info
	// Say gets the progress, and Output, if set, all that the cells print.
	Say    func(format string, arguments ...any)
	Output io.Writer
	// Outcome puts a cell's study into a line.
	Outcome func(*studies.Study) string
}

// CheckName refuses what cannot name a sweep.
func CheckName(name string) error {
	if len(name) > 80 || strings.ContainsFunc(name, unicode.IsControl) {
		return errors.New("--name takes one line of up to 80 bytes; choose a shorter or plainer name")
	}
	return nil
}

// NewName returns a name for a sweep of the plan that starts now.
func (p Plan) NewName() string {
	return fmt.Sprintf("%.40s-%s", p.Stem, time.Now().Format("20060102-150405"))
}

// Name returns that of this machine's latest sweep of this plan if it was interrupted, and else a new one.
func (r Runner) Name() (string, error) {
	all, err := entries(r.DB, "")
	all = slices.DeleteFunc(all, func(e entry) bool {
		return e.Sweep == "" || e.Machine.Hostname != r.Machine.Hostname
	})
	planned := map[string]bool{}
	for _, cell := range r.Plan.Cells {
		planned[cell.Label+cell.digest()] = true
	}
	stored, interrupted := map[string]map[string]bool{}, map[string]bool{}
	for _, e := range all {
		if stored[e.Sweep] == nil {
			stored[e.Sweep] = map[string]bool{}
		}
		stored[e.Sweep][e.Label+e.Digest], interrupted[e.Sweep] = true, interrupted[e.Sweep] || e.tries == 0
	}
	if latest := slices.IndexFunc(all, func(e entry) bool {
		return maps.Equal(stored[e.Sweep], planned)
	}); latest >= 0 && interrupted[all[latest].Sweep] {
		return all[latest].Sweep, err
	}
	name := r.Plan.NewName()
	for n, stem := 2, name; slices.ContainsFunc(all, func(e entry) bool { return e.Sweep == name }); n++ {
		name = fmt.Sprint(stem, "-", n)
	}
	return name, err
}

// Run runs the cells of the named sweep that have no answer on this machine yet.
func (r Runner) Run(ctx context.Context, name string) error {
	unlock, err := r.DB.LockStudy(name + "/" + r.Machine.Hostname)
	if err != nil {
		return err
	}
	defer unlock()
	left, names, err := r.enrol(name)
	if err != nil {
		return err
	}
	done := len(r.Plan.Cells) - len(left)
	r.Say("Sweep %s on %s: %d of %d cells to run, in at most %s and their starts", name, r.Machine.Hostname, len(left),
		len(r.Plan.Cells), Plan{Cells: left}.Cost())
	for i, cell := range left {
		r.Say("[%d/%d, up to %s left] %s", done+i+1, len(r.Plan.Cells), Plan{Cells: left[i:]}.Cost(), cell.Label)
		failure := r.tune(ctx, cell, names[i])
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err := Conclude(r.DB, names[i], failure); err != nil {
			return err
		}
		if study, err := tuner.Load(r.DB, names[i]); failure == "" && err == nil {
			r.Say("    %s", r.Outcome(study))
		} else {
			r.Say("    failed: %s", firstLine(failure))
		}
	}
	return nil
}

// enrol stores every cell before the first runs, so that an interrupted sweep shows what is missing.
func (r Runner) enrol(name string) (left []Cell, names []string, err error) {
	stored, err := entries(r.DB, name)
	if err != nil {
		return nil, nil, err
	}
	own := map[string]entry{}
	for _, e := range stored {
		if e.Machine.Hostname == r.Machine.Hostname {
			own[e.Label] = e
		}
	}
	for _, cell := range r.Plan.Cells {
		if e, known := own[cell.Label]; known && e.Digest != cell.digest() {
			return nil, nil,
				fmt.Errorf("the cell %q has changed since the sweep %s began; undo that, or choose another --name",
					cell.Label, name)
		}
	}
	for _, cell := range r.Plan.Cells {
		e, known := own[cell.Label]
		if !known {
			e.study = studyName(name, r.Machine.Hostname, cell)
			if err := Enrol(r.DB, e.study,
				Record{name, cell.Label, cell.digest(), r.Machine, time.Now().UTC()}); err != nil {
				return nil, nil, err
			}
		}
		if !e.isDone() {
			left, names = append(left, cell), append(names, e.study)
		}
	}
	return left, names, nil
}

func studyName(sweep, node string, cell Cell) string {
	const longest = 180
	name := strings.Map(func(r rune) rune {
		if r == ' ' || unicode.IsControl(r) {
			return ','
		}
		return r
	}, sweep+"/"+node+"/"+cell.Label)
	if len(name) > longest {
		name = strings.ToValidUTF8(name[:longest], "") + "," + cell.digest()
	}
	return name
}

// tune returns the cell's error, or "".
func (r Runner) tune(ctx context.Context, cell Cell, study string) string {
	self, err := os.Executable()
	if err != nil {
		return err.Error()
	}
	// Without history every node searches alike.
	words := []string{
		"tune", "--db=" + r.DB.Path(), "--study=" + study, "--budget=" + cell.Budget.String(), "--no-history",
		"--thorough",
	}
	if r.Output != nil {
		words = append(words, "--verbose")
	}
	cmd := exec.CommandContext(ctx, self, slices.Concat(words, cell.Flags, cell.Arguments)...)
	var said stderrTail
	cmd.Stderr = io.MultiWriter(&said, cmp.Or(r.Output, io.Discard))
	// A second SIGTERM would end it without clearing up, and Slurm sends one to every process.
	stop := syscall.SIGHUP
	if signal.Ignored(stop) {
		stop = syscall.SIGTERM
	}
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(stop) }, 20*time.Second
	if err := runOnCores(cmd, cell.Cores, stop); err != nil {
		return cmp.Or(said.failure(), err.Error())
	}
	return ""
}

// stderrTail keeps the end of a cell's stderr.
type stderrTail struct{ text []byte }

func (l *stderrTail) Write(p []byte) (int, error) {
	l.text = append(l.text, p...)
	l.text = l.text[max(0, len(l.text)-1<<16):]
	return len(p), nil
}

func (l *stderrTail) failure() string {
	const prefix = "\nfeedtune: "
	text := "\n" + string(l.text)
	if i := strings.LastIndex(text, prefix); i >= 0 {
		return strings.TrimSpace(text[i+len(prefix):])
	}
	return ""
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return line
}
