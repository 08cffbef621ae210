// Package sweep tunes many targets under many conditions, and compares the machines that did so.
package sweep

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/feedtune/feedtune/internal/base/redact"
	"github.com/feedtune/feedtune/internal/base/yamlfile"
	"github.com/feedtune/feedtune/objectives/builtin"
)

// MaxCells is the size of the largest plan.
const MaxCells = 1000

// DefaultBudget is each cell's.
const DefaultBudget = time.Minute

// A Plan is the cells that each machine runs.
type Plan struct {
	// Stem starts the name of a sweep that has none.
	Stem  string `json:"-"`
	Cells []Cell `json:"cells"`
	// Storage lists the paths of the matrix.
	Storage []string `json:"-"`
}

// A Cell is one study to run.
type Cell struct {
	// Label names the target and the conditions. Cells of one label are compared.
	Label string `json:"cell"`
	// Flags and Arguments are those of `feedtune tune`.
	Flags, Arguments []string      `json:"-"`
	Budget           time.Duration `json:"budget_ns"`
	// Cores is 0 for all.
	Cores int `json:"cores,omitempty"`
}

// Defaults are what the command line says. Budget overrides the plan's.
type Defaults struct {
	DataDir  string
	DataSize int64
	Budget   time.Duration
	// Flags go to every cell, before its own.
	Flags []string
}

// Words returns the flags of `feedtune sweep` that say the same.
func (d Defaults) Words() []string {
	words := slices.Clone(d.Flags)
	if d.DataDir != "" {
		words = append(words, "--data-dir="+d.DataDir)
	}
	if d.DataSize > 0 {
		words = append(words, fmt.Sprint("--data-size=", d.DataSize))
	}
	if d.Budget > 0 {
		words = append(words, fmt.Sprint("--budget=", d.Budget))
	}
	return words
}

// Tune stands for the command `feedtune tune`, whose flags are a target's keys.
type Tune interface {
	// Flags returns the words for one key, or an error if there is no such flag or value.
	Flags(name string, value *yaml.Node) ([]string, error)
	// Check refuses what the command would refuse before it starts anything.
	Check(words []string) error
}

// Standard returns the plan of the built-in workloads.
func Standard(defaults Defaults) Plan {
	plan := Plan{Stem: "sweep"}
	for _, name := range builtin.WorkloadNames() {
		workload := target{name: name, flags: []string{"--workload=" + name}}
		plan.Cells = append(plan.Cells, workload.cells(nil, defaults, 0)...)
	}
	return plan
}

// Cost returns the sum of the budgets. Each cell's start comes on top.
func (p Plan) Cost() (cost time.Duration) {
	for _, cell := range p.Cells {
		cost += cell.Budget
	}
	return cost
}

type planReader struct {
	path    string
	tune    Tune
	budget  time.Duration
	targets []target
	axes    []axis
}

// Read reads a plan file, and checks every cell.
func Read(path string, tune Tune, defaults Defaults) (Plan, error) {
	top, err := yamlfile.Read(path)
	if err != nil {
		return Plan{}, err
	}
	r := planReader{path: path, tune: tune}
	if top != nil && top.Kind == yaml.MappingNode {
		if err := yamlfile.Each(path, top, r.readKey); err != nil {
			return Plan{}, err
		}
	}
	if len(r.targets) == 0 {
		return Plan{}, yamlfile.At(path, 1, "targets",
			errors.New("the plan has none; list them, as in `targets: [loader.py:make_loader]`"))
	}
	return r.plan(defaults)
}

func (r *planReader) readKey(name string, value *yaml.Node) (err error) {
	switch name {
	case "budget":
		r.budget, err = parseBudget(value.Value)
		return err
	case "matrix":
		if value.Kind != yaml.MappingNode || len(value.Content) == 0 {
			return errors.New("the matrix is empty; give it a key such as `cores: [4, 8]`, or leave it out")
		}
		return yamlfile.Each(r.path, value, r.readAxis)
	case "targets":
		if value.Kind != yaml.SequenceNode || len(value.Content) == 0 {
			return errors.New("give a list of targets, as in `targets: [loader.py:make_loader]`")
		}
		for _, item := range value.Content {
			if err := r.readTarget(yamlfile.Resolved(item)); err != nil {
				return yamlfile.At(r.path, item.Line, "targets", err)
			}
		}
		return nil
	}
	return errors.New("unknown key; a plan has targets, matrix and budget")
}

func (r *planReader) readAxis(name string, value *yaml.Node) error {
	if !slices.Contains(axisNames, name) {
		return fmt.Errorf("unknown key; a matrix has %s", strings.Join(axisNames, ", "))
	}
	values, err := yamlfile.Values(value, false)
	if err != nil || len(values) == 0 || slices.Contains(values, "") {
		return errors.New("the list is empty, or no list; give plain values, or leave the key out")
	}
	for i, text := range values {
		n, notWhole := strconv.Atoi(text)
		switch {
		case slices.Contains(values[:i], text):
			return fmt.Errorf("%s is given twice; keep one", text)
		case (name == coresAxis || name == ranksAxis) && (notWhole != nil || n < 1):
			return fmt.Errorf("%q is no count; give whole numbers from 1, as in [4, 8]", text)
		case name == stepAxis:
			if _, err := r.tune.Flags(name, &yaml.Node{Kind: yaml.ScalarNode, Value: text}); err != nil {
				return err
			}
		}
		values[i] = yamlfile.WithHome(text)
	}
	r.axes = append(r.axes, axis{name, values, value.Line})
	return nil
}

func (r *planReader) readTarget(node *yaml.Node) error {
	t := target{line: node.Line}
	var err error
	if node.Kind != yaml.MappingNode {
		err = t.readKey("target", node, r.tune)
	} else {
		err = yamlfile.Each(r.path, node, func(name string, value *yaml.Node) error {
			return t.readKey(name, value, r.tune)
		})
	}
	if err != nil {
		return err
	}
	if len(t.arguments) == 0 && t.flag("workload") == "" && t.flag("replay") == "" {
		return errors.New("the target is missing; give it the key target, command, workload or replay")
	}
	if t.name == "" {
		t.name = redact.Text(t.defaultName())
	}
	if slices.ContainsFunc(r.targets, func(other target) bool { return other.name == t.name }) {
		return fmt.Errorf("two targets are called %s; give one a name, with the key name", t.name)
	}
	r.targets = append(r.targets, t)
	return nil
}

func (r *planReader) plan(defaults Defaults) (Plan, error) {
	plan := Plan{Stem: strings.TrimSuffix(filepath.Base(r.path), filepath.Ext(r.path))}
	for _, a := range r.axes {
		if !slices.ContainsFunc(r.targets, func(t target) bool { return t.takes(a.name) }) {
			return plan, yamlfile.At(r.path, a.line, a.name, errors.New("no target takes it; "+axisUses[a.name]))
		}
		if a.name == storageAxis {
			plan.Storage = a.values
		}
	}
	slices.SortFunc(r.axes, func(a, b axis) int {
		return slices.Index(axisNames, a.name) - slices.Index(axisNames, b.name)
	})
	for _, t := range r.targets {
		axes, count := slices.DeleteFunc(slices.Clone(r.axes), func(a axis) bool { return !t.takes(a.name) }), 1
		for _, a := range axes {
			count = min(count*len(a.values), MaxCells+1)
		}
		if len(plan.Cells)+count > MaxCells {
			return plan, yamlfile.At(r.path, t.line, t.name,
				fmt.Errorf("the plan has over %d cells; shorten the matrix", MaxCells))
		}
		cells := t.cells(axes, defaults, r.budget)
		if err := t.check(cells, axes, r.tune); err != nil {
			return plan, yamlfile.At(r.path, t.line, t.name, err)
		}
		plan.Cells = append(plan.Cells, cells...)
	}
	return plan, nil
}

func parseBudget(text string) (time.Duration, error) {
	budget, err := time.ParseDuration(strings.ToLower(strings.ReplaceAll(text, " ", "")))
	if err != nil || budget <= 0 {
		return 0, errors.New("give a time above 0 with its unit, such as 45s or 2m")
	}
	return budget, nil
}
