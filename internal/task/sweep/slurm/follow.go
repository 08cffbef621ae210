package slurm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
)

// The states of a Job.
const (
	Pending   = "pending"
	Running   = "running"
	Completed = "completed"
	Failed    = "failed"
	Preempted = "preempted"
	TimedOut  = "timed_out"
	NodeDown  = "node_down"
	Cancelled = "cancelled"
	// Refused is a job that sbatch did not take.
	Refused = "refused"
)

// IsActive reports whether Slurm still has the job to do.
func (j *Job) IsActive() bool { return j.State == Pending || j.State == Running }

// squeueStates lacks the many words for a job that is on its way.
var squeueStates = map[string]string{
	"PENDING": Pending, "COMPLETED": Completed, "FAILED": Failed, "OUT_OF_MEMORY": Failed, "CANCELLED": Cancelled,
	"PREEMPTED": Preempted, "TIMEOUT": TimedOut, "DEADLINE": TimedOut, "NODE_FAIL": NodeDown, "BOOT_FAIL": NodeDown,
}

func (b *Batch) selection() []string {
	return []string{"--name=" + b.JobName, fmt.Sprint("--user=", os.Getuid())}
}

// Refresh asks Slurm once, and reports each job that has changed. A job that waits for a dead node is cancelled.
func (b *Batch) Refresh(ctx context.Context, report func(*Job)) error {
	if b.Active() == 0 {
		return nil
	}
	lines, err := call(ctx, "", "squeue",
		append(b.selection(), "--all", "--noheader", "--states=all", "--format=%i|%T|%r")...)
	known, nodesErr := nodes(ctx, "--all")
	if err := errors.Join(err, nodesErr); err != nil {
		return err
	}
	queue, dead := map[string][]string{}, map[string]node{}
	for _, fields := range lines {
		queue[fields[0]] = fields
	}
	for _, n := range known {
		if n.isDead() {
			dead[n.name] = n
		}
	}
	for _, job := range b.Jobs {
		if before := *job; job.IsActive() {
			b.update(job, queue[job.ID])
			// A job is COMPLETING for ever on a node that is gone.
			if n, isDead := dead[job.Node]; isDead && (job.State == Pending || job.State == NodeDown ||
				job.State == Running && strings.HasPrefix(n.state, "down")) {
				job.State, job.Reason = NodeDown, fmt.Sprintf("the node is %s: %s", n.state, n.reason)
				_, _ = call(ctx, "", "scancel", append(b.selection(), job.ID)...) // it may have ended
			}
			if *job != before {
				report(job)
			}
		}
	}
	return b.save()
}

// update takes squeue's fields, which are gone a few minutes after a job's end.
func (b *Batch) update(job *Job, fields []string) {
	job.State, job.Reason = Running, ""
	if len(fields) < 3 {
		job.State = b.stateFromFiles(job)
	} else if state, known := squeueStates[fields[1]]; known {
		job.State = state
	}
	switch {
	case job.State == Pending && fields[2] != "None":
		job.Reason = fields[2]
	case job.State == Failed:
		job.Reason = b.stderrTail(job)
	}
}

func (b *Batch) stateFromFiles(job *Job) string {
	log, err := os.ReadFile(b.Log(job))
	if _, missing := os.Stat(b.file(job, ".done")); missing == nil {
		return Completed
	}
	for _, sign := range [][2]string{
		{"DUE TO TIME LIMIT", TimedOut}, {"DUE TO PREEMPTION", Preempted}, {"DUE TO NODE FAILURE", NodeDown},
		{"CANCELLED AT", Cancelled},
	} {
		if strings.Contains(string(log), sign[0]) {
			return sign[1]
		}
	}
	if err != nil { // it never started
		return Cancelled
	}
	return Failed
}

func (b *Batch) stderrTail(job *Job) string {
	log, err := os.ReadFile(b.Log(job))
	if err != nil {
		return "it left no log; --jobs-dir must be on a file system that the node shares"
	}
	text := strings.TrimSpace(string(log))
	return fmt.Sprintf("%.300s (%s)", text[strings.LastIndexByte(text, '\n')+1:], b.Log(job))
}

// Active counts the jobs that are pending or running.
func (b *Batch) Active() int {
	return len(slices.DeleteFunc(slices.Clone(b.Jobs), func(job *Job) bool { return !job.IsActive() }))
}

// Follow waits for every job to end. If ctx ends first, it cancels them.
func (b *Batch) Follow(ctx context.Context, report func(*Job)) error {
	const slowest, patience = 15 * time.Second, 10
	for pause, failures := 300*time.Millisecond, 0; b.Active() > 0; pause = min(slowest, pause+pause/8) {
		select {
		case <-ctx.Done():
			return errors.Join(ctx.Err(), b.Cancel(ctx, report))
		case <-time.After(pause):
		}
		if err := b.Refresh(ctx, report); err == nil {
			failures = 0
		} else if failures++; failures == patience { // a busy controller drops some requests
			return fmt.Errorf("%w; the jobs go on, and `feedtune sweep --collect` gathers them", err)
		}
	}
	return ctx.Err()
}

// Cancel ends this batch's jobs and no others, and gives them some seconds to go.
func (b *Batch) Cancel(ctx context.Context, report func(*Job)) error {
	if _, err := call(ctx, "", "scancel", b.selection()...); err != nil {
		return fmt.Errorf("%w; cancel the jobs with `scancel --name=%s`", err, b.JobName)
	}
	for range 20 {
		if err := b.Refresh(ctx, report); err != nil || b.Active() == 0 {
			return err
		}
		time.Sleep(500 * time.Millisecond)
	}
	return nil
}
