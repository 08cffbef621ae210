package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/feedtune/feedtune/internal/textfile"
)

const maxConfigBytes = 1 << 20

// applyConfig gives the file's values to the flags that the command line left
// alone. One file serves all commands: each takes the keys that it has.
func applyConfig(cmd *cobra.Command, path string) error {
	if path == "" {
		return nil
	}
	data, err := textfile.Read(path, maxConfigBytes)
	if err != nil {
		return fmt.Errorf("--config: %w", err)
	}
	data = bytes.ReplaceAll(data, []byte("\u00a0"), []byte(" ")) // text pasted from a web page
	var document yaml.Node
	if err := yaml.Unmarshal(data, &document); err != nil {
		return fmt.Errorf("%s: %w; write one `flag: value` on each line, indented with spaces", path, err)
	}
	if len(document.Content) == 0 || document.Content[0].Tag == "!!null" {
		return nil
	}
	top := document.Content[0]
	if top.Kind != yaml.MappingNode {
		return fmt.Errorf("%s holds no keys; write one `flag: value` on each line, such as `budget: 1m`", path)
	}
	seen := map[string]bool{}
	for i := 0; i < len(top.Content); i += 2 {
		key := top.Content[i]
		name := strings.ReplaceAll(strings.ToLower(strings.TrimLeft(strings.TrimSpace(key.Value), "-")), "_", "-")
		switch {
		case !isFlag(cmd.Root(), name):
			err = fmt.Errorf("unknown key; the keys are the long flag names of `%s --help`", cmd.CommandPath())
		case seen[name]:
			err = errors.New("the key is given twice; keep one")
		default:
			err = setFlag(cmd.Flags(), name, top.Content[i+1])
		}
		if err != nil {
			return fmt.Errorf("%s, line %d, %q: %w", path, key.Line, key.Value, err)
		}
		seen[name] = true
	}
	return nil
}

func isFlag(root *cobra.Command, name string) bool {
	known := root.PersistentFlags().Lookup(name) != nil
	for _, command := range root.Commands() {
		known = known || command.Flags().Lookup(name) != nil
	}
	return known && name != "config" && name != "help"
}

func setFlag(flags *pflag.FlagSet, name string, node *yaml.Node) error {
	flag := flags.Lookup(name)
	if flag == nil || flag.Changed && name != paramFlag {
		return nil
	}
	values, err := valuesOf(node, name == paramFlag)
	if err != nil {
		return err
	}
	list, repeats := flag.Value.(pflag.SliceValue)
	if flag.Changed { // a --param overrides only its own knob, by coming later
		return list.Replace(append(values, list.GetSlice()...))
	}
	if !repeats {
		values = []string{strings.Join(values, ",")}
	}
	for _, value := range values {
		if flag.NoOptDefVal != "" { // the flag may stand alone
			var on bool
			if node.Decode(&on) == nil && !on {
				return nil
			} else if on {
				value = flag.NoOptDefVal
			}
		}
		if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(value, "~/") {
			value = filepath.Join(home, value[2:]) // as a shell would for the flag
		}
		if err := flags.Set(name, value); err != nil {
			return err
		}
	}
	return nil
}

// valuesOf reads a value or a list of values. With pairs it also reads a mapping, as NAME=VALUES.
func valuesOf(node *yaml.Node, pairs bool) ([]string, error) {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	var values []string
	switch {
	case node.Kind == yaml.ScalarNode && (node.Tag != "!!null" || node.Value != ""):
		return []string{node.Value}, nil
	case node.Kind == yaml.SequenceNode:
		for _, item := range node.Content {
			if item.Kind != yaml.ScalarNode {
				return nil, errors.New("a list may hold only plain values, such as [2, 4, 8]")
			}
			values = append(values, item.Value)
		}
	case node.Kind == yaml.MappingNode && pairs:
		for i := 0; i < len(node.Content); i += 2 {
			inner, err := valuesOf(node.Content[i+1], false)
			if err != nil {
				return nil, err
			}
			values = append(values, node.Content[i].Value+"="+strings.Join(inner, ","))
		}
	default:
		return nil, errors.New("give a value, or a list of values")
	}
	return values, nil
}
