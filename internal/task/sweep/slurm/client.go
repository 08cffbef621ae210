// Package slurm submits one job for each node, and follows them with squeue and sinfo alone.
package slurm

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
)

// call runs one of Slurm's commands, and returns its lines split at "|". Ctrl-C does not
// reach it, so that a submission either happens and is known, or does not happen.
func call(ctx context.Context, input string, name string, arguments ...string) ([][]string, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, name, arguments...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if name != "sbatch" { // the user's own defaults would hide jobs and nodes
		cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
			return strings.HasPrefix(variable, strings.ToUpper(name)+"_")
		})
	}
	var complaint bytes.Buffer
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &complaint
	output, err := cmd.Output()
	if errors.Is(err, exec.ErrNotFound) {
		return nil, fmt.Errorf("there is no %s here; run --slurm on a login node of the cluster", name)
	}
	if err != nil {
		return nil, fmt.Errorf("%s failed (%w): %s", name, err, strings.Join(strings.Fields(complaint.String()), " "))
	}
	var lines [][]string
	for line := range strings.Lines(string(output)) {
		lines = append(lines, strings.SplitN(strings.TrimSpace(line), "|", 4))
	}
	return lines, nil
}

// A node is one line of sinfo.
type node struct{ name, partition, state, reason string }

// isDead says that no job will start there until someone steps in. A * marks a node that does not respond.
func (n node) isDead() bool {
	return strings.HasSuffix(n.state, "*") ||
		slices.ContainsFunc([]string{"down", "drain", "fail", "inval"}, func(word string) bool {
			return strings.HasPrefix(n.state, word)
		})
}

func nodes(ctx context.Context, filters ...string) (all []node, err error) {
	lines, err := call(ctx, "", "sinfo",
		append([]string{"--noheader", "--Node", "--format=%N|%P|%T|%E"}, filters...)...)
	for _, fields := range lines {
		if len(fields) == 4 {
			all = append(all, node{fields[0], fields[1], fields[2], fields[3]})
		}
	}
	return all, err
}

// Nodes returns the nodes of a list such as n[1-4], or else of the partition, or else of the default partition.
// Each has the partition to submit to.
func Nodes(ctx context.Context, partition, list string) ([]Job, error) {
	var filters []string
	if partition != "" {
		filters = append(filters, "--partition="+partition)
	}
	known, err := nodes(ctx, filters...)
	if err != nil {
		return nil, err
	}
	partitions := map[string]string{}
	var names []string
	for _, n := range known {
		own, isDefault := strings.CutSuffix(n.partition, "*")
		if isDefault || partitions[n.name] == "" {
			partitions[n.name] = own
		}
		if (isDefault || partition != "") && !slices.Contains(names, n.name) {
			names = append(names, n.name)
		}
	}
	if list != "" {
		if names, err = Expand(ctx, list); err != nil {
			return nil, err
		}
	}
	var jobs []Job
	for _, name := range names {
		if partitions[name] == "" {
			return nil,
				fmt.Errorf("there is no node %q in that partition; `sinfo -N` lists the nodes and their partitions",
					name)
		}
		jobs = append(jobs, Job{Node: name, Partition: cmp.Or(partition, partitions[name])})
	}
	if len(jobs) == 0 {
		return nil, errors.New("the partition has no nodes; name a --partition or a --nodelist from `sinfo`")
	}
	return jobs, nil
}

// Expand returns the names in a list such as n[1-4].
func Expand(ctx context.Context, list string) ([]string, error) {
	lines, err := call(ctx, "", "scontrol", "show", "hostnames", list)
	var names []string
	for _, fields := range lines {
		if !slices.Contains(names, fields[0]) {
			names = append(names, fields[0])
		}
	}
	if err == nil && len(names) == 0 {
		err = fmt.Errorf("%q is no list of nodes; write it like n[1-4],n7", list)
	}
	return names, err
}
