package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/feedtune/feedtune/internal/base/shell"
	"github.com/feedtune/feedtune/internal/base/textfile"
	"github.com/feedtune/feedtune/internal/base/yamlfile"
	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/internal/output/view"
	"github.com/feedtune/feedtune/internal/task/sweep"
	"github.com/feedtune/feedtune/internal/task/sweep/kubernetes"
	"github.com/feedtune/feedtune/internal/task/sweep/slurm"
	"github.com/feedtune/feedtune/storage"
)

// A Sweep is a plan, and what the user said about running it.
type Sweep struct {
	Name string
	Plan sweep.Plan
	// PlanFile is "" for the standard plan. Flags make the same plan of it on another machine.
	PlanFile string
	Flags    []string
	Say      func(format string, arguments ...any)
	Output   io.Writer
}

// A SweepResult is the table, with the jobs that made it and what the user might do next.
type SweepResult struct {
	*sweep.Table
	Jobs []*slurm.Job `json:"jobs,omitempty"`
	Next []string     `json:"-"`
}

// Run runs the sweep on this machine. It may return a result with an error.
func (s Sweep) Run(ctx context.Context, db *storage.DB) (result SweepResult, err error) {
	runner := sweep.Runner{
		DB: db, Plan: s.Plan, Machine: host.Detect(ctx), Say: s.Say, Output: s.Output, Outcome: view.Outcome,
	}
	if s.Name == "" {
		if s.Name, err = runner.Name(); err != nil {
			return result, err
		}
	}
	runErr := runner.Run(ctx, s.Name)
	if runErr != nil && ctx.Err() == nil {
		return result, runErr
	}
	if result.Table, err = sweep.Load(db, s.Name); err == nil && result.Count(sweep.Done) < len(result.Rows) {
		result.Next = []string{
			"To run the cells that have no answer, repeat the command with --name " + shell.Quote(s.Name),
		}
	}
	return result, errors.Join(runErr, err)
}

// timeLimit allows each cell two minutes for its start.
func (s Sweep) timeLimit() time.Duration {
	return s.Plan.Cost() + time.Duration(len(s.Plan.Cells)+2)*2*time.Minute
}

// Manifests returns the Kubernetes Jobs of the sweep.
func (s Sweep) Manifests(image, claim, nodes, dataDir string) ([]byte, error) {
	options := kubernetes.Options{
		Name: cmp.Or(s.Name, s.Plan.NewName()), Image: image, Claim: claim, Flags: s.Flags, Limit: s.timeLimit(),
		Nodes:     slices.Compact(slices.Sorted(slices.Values(strings.Fields(strings.ReplaceAll(nodes, ",", " "))))),
		HostPaths: s.Plan.Storage,
	}
	if !slices.Contains(options.HostPaths, dataDir) {
		options.HostPaths = append(options.HostPaths, dataDir)
	}
	if s.PlanFile != "" {
		text, err := textfile.Read(s.PlanFile, yamlfile.MaxBytes)
		if err != nil {
			return nil, err
		}
		options.Plan = strings.ReplaceAll(string(text), "\r\n", "\n")
	}
	return kubernetes.Manifests(options)
}

// Cluster is what the user said about Slurm.
type Cluster struct {
	Partition, NodeList, Account string
	Options                      []string
	JobsDir                      string
	Detach                       bool
}

// Submit runs the sweep on each node. Under a name that was submitted before it takes that
// sweep's plan, and runs the nodes that are listed, or else those that did not complete.
func (s Sweep) Submit(ctx context.Context, db *storage.DB, cluster Cluster) (SweepResult, error) {
	s.Name = cmp.Or(s.Name, s.Plan.NewName())
	batch, wanted, err := s.batch(ctx, cluster)
	if err != nil {
		return SweepResult{}, err
	}
	if cluster.Account != "" {
		cluster.Options = append([]string{"--account=" + cluster.Account}, cluster.Options...)
	}
	s.Say("Sweep %s: %d jobs, each of at most %s and its cells' starts", s.Name, len(wanted), batch.Cost)
	err = batch.Submit(ctx, wanted, cluster.Options, func(job *slurm.Job) { s.Say("%s", job) })
	switch {
	case err != nil && batch.Active() == 0:
		return SweepResult{}, err
	case cluster.Detach && ctx.Err() == nil:
		return SweepResult{
			Jobs: batch.Jobs, Next: []string{"To gather the results: " + cluster.command("--collect", s.Name, db)},
		}, err
	}
	followErr := batch.Follow(ctx, s.reporter(batch))
	result, err := s.gather(context.WithoutCancel(ctx), db, batch, cluster)
	return result, cmp.Or(followErr, err)
}

func (s Sweep) batch(ctx context.Context, cluster Cluster) (batch *slurm.Batch, wanted []slurm.Job, err error) {
	arguments := append([]string{"sweep"}, s.Flags...)
	if s.PlanFile != "" {
		file, _ := filepath.Abs(s.PlanFile) // it has just been read
		arguments = append(arguments, file)
	}
	batch, err = slurm.Open(cluster.JobsDir, s.Name)
	switch {
	case errors.Is(err, slurm.ErrNoBatch):
		if batch, err = slurm.New(cluster.JobsDir, s.Name, arguments); err == nil {
			batch.Cost, batch.Limit = s.Plan.Cost(), s.timeLimit()
		}
	case err != nil:
	case len(arguments) > 1 && !slices.Equal(arguments, batch.Arguments):
		err = fmt.Errorf("the sweep %s was submitted as `feedtune %s`; give only its --name, or choose another",
			s.Name, strings.Join(batch.Arguments, " "))
	default:
		err = batch.Refresh(ctx, s.reporter(batch))
	}
	if err != nil {
		return nil, nil, err
	}
	if cluster.NodeList != "" || len(batch.Jobs) == 0 {
		wanted, err = slurm.Nodes(ctx, cluster.Partition, cluster.NodeList)
	}
	for _, job := range batch.Jobs {
		if i := slices.IndexFunc(wanted, func(w slurm.Job) bool { return w.Node == job.Node }); i >= 0 ||
			cluster.NodeList == "" && job.State != slurm.Completed {
			wanted = append(slices.DeleteFunc(wanted, func(w slurm.Job) bool { return w.Node == job.Node }),
				slurm.Job{Node: job.Node, Partition: cmp.Or(cluster.Partition, job.Partition)})
		}
	}
	return batch, wanted, err
}

// Collect merges what the jobs of an earlier Submit have left, and waits for none.
func (s Sweep) Collect(ctx context.Context, db *storage.DB, cluster Cluster) (SweepResult, error) {
	batch, err := slurm.Open(cluster.JobsDir, s.Name)
	if err == nil {
		err = batch.Refresh(ctx, func(*slurm.Job) {})
	}
	if err != nil {
		return SweepResult{}, err
	}
	return s.gather(ctx, db, batch, cluster)
}

func (s Sweep) reporter(batch *slurm.Batch) func(*slurm.Job) {
	return func(job *slurm.Job) {
		s.Say("[%d/%d ended] %s", len(batch.Jobs)-batch.Active(), len(batch.Jobs), job)
	}
}

func (s Sweep) gather(ctx context.Context, db *storage.DB, batch *slurm.Batch, cluster Cluster) (SweepResult, error) {
	result := SweepResult{Jobs: batch.Jobs}
	files, mergeErr := Merge(ctx, db, batch.Databases())
	for _, file := range files {
		if file.Error != "" {
			s.Say("%s", file.Error)
		}
	}
	var again []string
	for _, job := range batch.Jobs {
		if job.State != slurm.Completed {
			result.Next = append(result.Next, job.String())
		}
		if job.State != slurm.Completed && !job.IsActive() {
			again = append(again, job.Node)
		}
	}
	incomplete := len(result.Next)
	if batch.Active() > 0 {
		result.Next = append(result.Next, "To gather the rest later: "+cluster.command("--collect", batch.Name, db))
	}
	if again != nil {
		result.Next = append(result.Next,
			"To submit again: "+cluster.command("--slurm --nodelist "+shell.Quote(strings.Join(again, ",")),
				batch.Name, db))
	}
	var err error
	if result.Table, err = sweep.Load(db, batch.Name); incomplete > 0 {
		err = fmt.Errorf("%d of %d jobs have not completed", incomplete, len(batch.Jobs))
	}
	return result, errors.Join(mergeErr, err)
}

// DefaultJobsDir is where the jobs' files go, under the current folder.
const DefaultJobsDir = "feedtune-sweeps"

func (c Cluster) command(flags, name string, db *storage.DB) string {
	text := "feedtune sweep " + flags + " --name=" + shell.Quote(name)
	if c.JobsDir != DefaultJobsDir {
		text += " --jobs-dir=" + shell.Quote(c.JobsDir)
	}
	if usual, _ := storage.DefaultPath(); usual != db.Path() {
		text += " --db=" + shell.Quote(db.Path())
	}
	return text
}
