package sweep

import (
	"cmp"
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
)

const storageAxis, coresAxis, ranksAxis, stepAxis = "storage", "cores", "ranks", "step"

var axisNames = []string{storageAxis, coresAxis, ranksAxis, stepAxis}

var axisUses = map[string]string{
	storageAxis: "put {storage} into a target's path, command or `set`",
	ranksAxis:   "it is for factories, and for commands with {ranks} in them",
	stepAxis:    "a replay holds its own step times",
}

type axis struct {
	name   string
	values []string
	line   int
}

// A target is one entry of a plan, whose words may hold the placeholders of the axes.
type target struct {
	name             string
	line             int
	flags, arguments []string
	budget           time.Duration
}

func (t *target) readKey(name string, value *yaml.Node, tune Tune) error {
	switch name {
	case "name":
		if t.name = value.Value; t.name == "" || len(t.name) > 60 {
			return errors.New("give a name of up to 60 characters")
		}
		return nil
	case "budget":
		var err error
		t.budget, err = parseBudget(value.Value)
		return err
	case "target", "command":
		words, err := yamlfile.Values(value, false)
		switch {
		case err != nil || len(words) == 0 || words[0] == "":
			return errors.New("the target is missing; name it, in quotes if it starts with {")
		case t.arguments != nil:
			return errors.New("give either target or command")
		case name == "command" && value.Kind != yaml.SequenceNode:
			return errors.New("give the command as a list of words, such as [python, train.py]")
		case name == "command":
			t.arguments = []string{"--"}
		}
		for _, word := range words {
			t.arguments = append(t.arguments, yamlfile.WithHome(word))
		}
		return nil
	}
	words, err := tune.Flags(name, value)
	t.flags = append(t.flags, words...)
	return err
}

// flag returns the value of one of the target's flags, or "".
func (t target) flag(name string) string {
	for _, word := range slices.Backward(t.flags) {
		if value, found := strings.CutPrefix(word, "--"+name+"="); found {
			return value
		}
	}
	return ""
}

func (t target) isCommand() bool { return len(t.arguments) > 0 && t.arguments[0] == "--" }

func (t target) isFactory() bool {
	return len(t.arguments) == 1 && strings.Contains(t.arguments[0], ":") && !strings.Contains(t.arguments[0], "://")
}

func (t target) defaultName() string {
	if len(t.arguments) == 0 {
		return filepath.Base(cmp.Or(t.flag("workload"), t.flag("replay")))
	}
	word := t.arguments[0]
	if t.isCommand() {
		word = t.arguments[max(1,
			slices.IndexFunc(t.arguments, func(w string) bool { return strings.HasSuffix(w, ".py") }))]
	}
	word, _, _ = strings.Cut(word, "?")
	return filepath.Base(word)
}

func (t target) mentions(axis string) bool {
	return slices.ContainsFunc(slices.Concat(t.flags, t.arguments), func(word string) bool {
		return strings.Contains(word, "{"+axis+"}")
	})
}

func (t target) takes(axis string) bool {
	return t.mentions(axis) || axis == coresAxis || t.flagFor(axis) != ""
}

// flagFor returns the flag through which the target gets an axis's value, or "".
func (t target) flagFor(axis string) string {
	switch {
	case axis == storageAxis && t.flag("workload") != "" && t.flag("data-dir") == "":
		return "data-dir"
	case axis == ranksAxis && t.isFactory(), axis == stepAxis && t.flag("replay") == "" && !t.mentions(axis):
		return axis
	}
	return ""
}

// cells returns one for each combination of the axes' values.
func (t target) cells(axes []axis, defaults Defaults, planBudget time.Duration) []Cell {
	first := Cell{
		Label: t.name, Flags: slices.Clone(defaults.Flags), Arguments: t.arguments,
		Budget: cmp.Or(defaults.Budget, t.budget, planBudget, DefaultBudget),
	}
	if t.flag("workload") != "" && defaults.DataSize > 0 {
		first.Flags = append(first.Flags, fmt.Sprint("--data-size=", defaults.DataSize))
	}
	first.Flags = append(first.Flags, t.flags...)
	if defaults.DataDir != "" && t.takes(storageAxis) && !slices.ContainsFunc(axes, func(a axis) bool {
		return a.name == storageAxis
	}) {
		first = t.under(first, storageAxis, defaults.DataDir)
		first.Label = t.name
	}
	cells := []Cell{first}
	for _, a := range axes {
		var grown []Cell
		for _, cell := range cells {
			for _, value := range a.values {
				grown = append(grown, t.under(cell, a.name, value))
			}
		}
		cells = grown
	}
	return cells
}

func (t target) under(cell Cell, axis, value string) Cell {
	fill := func(words []string) []string {
		words = slices.Clone(words)
		for i := range words {
			words[i] = strings.ReplaceAll(words[i], "{"+axis+"}", value)
		}
		return words
	}
	cell.Label += " " + axis + "=" + redact.Text(value)
	cell.Flags, cell.Arguments = fill(cell.Flags), fill(cell.Arguments)
	if flag := t.flagFor(axis); flag != "" {
		cell.Flags = append(cell.Flags, "--"+flag+"="+value)
	}
	if axis == coresAxis {
		cell.Cores, _ = strconv.Atoi(value) // readAxis has checked it
	}
	return cell
}

// check leaves out data under {storage}, which each node may have on a disk of its own.
func (t target) check(cells []Cell, axes []axis, tune Tune) error {
	for _, name := range axisNames {
		if (target{flags: cells[0].Flags, arguments: cells[0].Arguments}).mentions(name) {
			return fmt.Errorf("it uses {%s}, which the matrix lacks; add that key", name)
		}
	}
	for _, a := range axes {
		if flag := t.flagFor(a.name); flag != "" && t.flag(flag) != "" {
			return fmt.Errorf("%s is in the target and in the matrix; keep one", flag)
		}
	}
	for _, cell := range cells {
		if !t.isCommand() && !t.isFactory() && (target{arguments: t.arguments}).mentions(storageAxis) {
			cell.Arguments = nil
		}
		if err := tune.Check(slices.Concat(cell.Flags, cell.Arguments)); err != nil {
			return err
		}
	}
	return nil
}
