package slurm

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/feedtune/feedtune/internal/base/redact"
	"github.com/feedtune/feedtune/internal/base/shell"
	"github.com/feedtune/feedtune/internal/base/textfile"
)

// A Batch is the jobs of one sweep. It lives in a folder that the nodes share, with each job's log and database.
type Batch struct {
	Name string `json:"name"`
	// JobName is unique, and so selects these jobs even after Slurm has given their ids to others.
	JobName string `json:"job_name"`
	// The jobs run feedtune with Arguments, in Folder. Options go to sbatch.
	Folder    string   `json:"folder"`
	Arguments []string `json:"arguments"`
	Options   []string `json:"options"`
	// Cost is the sum of a job's budgets, and Limit its time limit.
	Cost  time.Duration `json:"cost_ns"`
	Limit time.Duration `json:"limit_ns"`
	Jobs  []*Job        `json:"jobs"`

	dir string
}

// A Job is the latest one for a node.
type Job struct {
	Node      string `json:"node"`
	Partition string `json:"partition"`
	ID        string `json:"id,omitempty"`
	State     string `json:"state"`
	Reason    string `json:"reason,omitempty"`
}

func (j *Job) String() string {
	text := j.Node + ": " + strings.ReplaceAll(j.State, "_", " ")
	if j.ID != "" {
		text += " (job " + j.ID + ")"
	}
	return strings.TrimSuffix(text+": "+j.Reason, ": ")
}

const stateFile = "jobs.json"

// ErrNoBatch means that no sweep of that name was submitted from the folder.
var ErrNoBatch = errors.New("no such sweep was submitted")

func dirOf(root, name string) (string, error) {
	if strings.Trim(name, ".") == "" {
		name += "_"
	}
	return filepath.Abs(filepath.Join(root, strings.ReplaceAll(url.PathEscape(name), "%", "=")))
}

// Open reads the batch of that name under root, or with "" the latest.
func Open(root, name string) (*Batch, error) {
	dir, err := dirOf(root, name)
	if name == "" {
		var latest time.Time
		entries, _ := os.ReadDir(root)
		for _, entry := range entries {
			if info, err := os.Stat(filepath.Join(root, entry.Name(), stateFile)); err == nil &&
				info.ModTime().After(latest) {
				latest, name = info.ModTime(), entry.Name()
			}
		}
		dir, err = filepath.Abs(filepath.Join(root, name))
	}
	data, readErr := os.ReadFile(filepath.Join(dir, stateFile))
	if errors.Is(readErr, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w in %s; check --name and --jobs-dir", ErrNoBatch, root)
	}
	b := &Batch{dir: dir}
	if err := errors.Join(err, readErr, json.Unmarshal(data, b)); err != nil || b.JobName == "" {
		return nil, fmt.Errorf("cannot read %s; the jobs' databases beside it can still be given to `feedtune merge`",
			filepath.Join(dir, stateFile))
	}
	return b, nil
}

// New returns a batch without jobs. Its folder is made by the first Submit.
func New(root, name string, arguments []string) (*Batch, error) {
	dir, err := dirOf(root, name)
	folder, folderErr := os.Getwd()
	return &Batch{
		Name: name, JobName: "feedtune-" + strings.ToLower(rand.Text()[:10]), Folder: folder, Arguments: arguments,
		dir: dir,
	}, errors.Join(err, folderErr)
}

func (b *Batch) save() error {
	data, _ := json.MarshalIndent(b, "", "  ") // of plain values
	return textfile.Write(filepath.Join(b.dir, stateFile), data)
}

func (b *Batch) file(job *Job, extension string) string {
	return filepath.Join(b.dir, job.Node+extension)
}

// Log returns the path of what a job printed.
func (b *Batch) Log(job *Job) string { return b.file(job, ".log") }

// Databases returns those of the jobs that have ended, which nobody writes to any more.
func (b *Batch) Databases() (paths []string) {
	for _, job := range b.Jobs {
		if info, err := os.Stat(b.file(job, ".db")); err == nil && info.Size() > 0 && !job.IsActive() {
			paths = append(paths, b.file(job, ".db"))
		}
	}
	return paths
}

// Submit starts a job on each of the nodes that has none running. Options, if any, replace the
// earlier ones. It returns an error if no job could be submitted.
func (b *Batch) Submit(ctx context.Context, wanted []Job, options []string, report func(*Job)) error {
	earlier := b.Options
	if len(options) > 0 {
		b.Options = options
	}
	if words := slices.Concat(b.Options, b.Arguments); !slices.Equal(redact.Named(words), words) {
		return errors.New("an option looks like a secret, and options are stored; export it in the environment, " +
			"which the jobs inherit")
	}
	if err := b.prepare(); err != nil {
		return err
	}
	var refusal error
	accepted := false
	for _, next := range wanted {
		i := slices.IndexFunc(b.Jobs, func(job *Job) bool { return job.Node == next.Node })
		if i < 0 {
			i, b.Jobs = len(b.Jobs), append(b.Jobs, &Job{Node: next.Node, State: Cancelled})
		}
		job := b.Jobs[i]
		if job.IsActive() || ctx.Err() != nil {
			continue
		}
		*job = Job{Node: next.Node, Partition: next.Partition, State: Pending}
		_, _ = os.Remove(b.file(job, ".done")), os.Remove(b.Log(job)) // they would speak for the new job
		if lines, err := call(ctx, b.script(job), "sbatch", b.sbatchOptions(job)...); err != nil || len(lines) == 0 {
			refusal = cmp.Or(err, errors.New("sbatch gave no job id"))
			job.State, job.Reason = Refused, refusal.Error()
		} else {
			job.ID, _, _ = strings.Cut(lines[len(lines)-1][0], ";")
			accepted = true
		}
		report(job)
		if err := b.save(); err != nil {
			return err
		}
	}
	if refusal != nil && !accepted {
		b.Options = earlier
		return errors.Join(fmt.Errorf("%w; check --partition, --account and --sbatch", refusal), b.save())
	}
	return nil
}

// prepare copies this program into the folder, since the nodes may not see where it is.
func (b *Batch) prepare() error {
	if strings.Contains(b.dir, `\`) {
		return fmt.Errorf("no log can be written under %s, since Slurm drops the backslash; name another folder with "+
			"--jobs-dir", b.dir)
	}
	if err := os.MkdirAll(b.dir, 0o750); err != nil {
		return fmt.Errorf("%w; name a folder that the nodes share with --jobs-dir", err)
	}
	if _, err := os.Stat(b.program()); err == nil {
		return b.save()
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	data, err := os.ReadFile(self)
	if err == nil {
		err = textfile.Write(b.program(), data)
	}
	return errors.Join(err, os.Chmod(b.program(), 0o750), b.save())
}

func (b *Batch) program() string { return filepath.Join(b.dir, "feedtune") }

// sbatchOptions puts the user's after those that they may override, and before those that the sweep relies on.
func (b *Batch) sbatchOptions(job *Job) []string {
	options := []string{
		"--exclusive", "--no-requeue", fmt.Sprint("--time=", int(b.Limit.Minutes())+1), "--partition=" + job.Partition,
	}
	if !slices.ContainsFunc(b.Options, func(option string) bool { return strings.HasPrefix(option, "--mem") }) {
		options = append(options, "--mem=0") // all of it
	}
	return slices.Concat(options, b.Options,
		[]string{
			"--parsable", "--nodes=1", "--nodelist=" + job.Node, "--job-name=" + b.JobName, "--chdir=" + b.dir,
			"--output=" + strings.ReplaceAll(b.Log(job), "%", "%%"),
		})
}

// script outlasts a SIGTERM, so that feedtune has time to remove its data.
func (b *Batch) script(job *Job) string {
	words := slices.Concat([]string{b.program()}, b.Arguments,
		[]string{"--name=" + b.Name, "--db=" + b.file(job, ".db")})
	for i, word := range words {
		words[i] = shell.Quote(word)
	}
	return fmt.Sprintf("#!/bin/sh\ntrap : TERM\nunset FEEDTUNE_NODE\ncd %s && %s && : > %s\n", shell.Quote(b.Folder),
		strings.Join(words, " "), shell.Quote(b.file(job, ".done")))
}
