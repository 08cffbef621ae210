package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/feedtune/feedtune/internal/base/yamlfile"
)

// applyConfig gives the file's values to the flags that the command line left
// alone. One file serves all commands: each takes the keys that it has.
func applyConfig(cmd *cobra.Command, path string) error {
	if path == "" {
		return nil
	}
	top, err := yamlfile.Read(path)
	if err != nil {
		return fmt.Errorf("--config: %w", err)
	}
	if top == nil {
		return nil
	}
	if top.Kind != yaml.MappingNode {
		return fmt.Errorf("%s holds no keys; write one `flag: value` on each line, such as `budget: 1m`", path)
	}
	return yamlfile.Each(path, top, func(name string, value *yaml.Node) error {
		if !isFlag(cmd.Root(), name) {
			return fmt.Errorf("unknown key; the keys are the long flag names of `%s --help`", cmd.CommandPath())
		}
		return setFlag(cmd.Flags(), name, value)
	})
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
	if flag == nil || flag.Changed && name != paramFlag && name != envFlag {
		return nil
	}
	values, err := valuesFor(flag, node)
	if err != nil {
		return err
	}
	// A --param overrides only its own knob, by coming later.
	if list, ok := flag.Value.(pflag.SliceValue); ok && flag.Changed {
		return list.Replace(append(values, list.GetSlice()...))
	}
	for _, value := range values {
		if err := flags.Set(name, value); err != nil {
			return err
		}
	}
	return nil
}

// valuesFor returns what a node stands for on the command line, a value for each use of the flag.
func valuesFor(flag *pflag.Flag, node *yaml.Node) ([]string, error) {
	// The flag may stand alone.
	if on := false; flag.NoOptDefVal != "" && node.Kind == yaml.ScalarNode && node.Decode(&on) == nil {
		if !on {
			return nil, nil
		}
		return []string{flag.NoOptDefVal}, nil
	}
	values, err := yamlfile.Values(node, flag.Name == paramFlag || flag.Name == setFlagName || flag.Name == envFlag)
	if _, repeats := flag.Value.(pflag.SliceValue); !repeats {
		values = []string{strings.Join(values, ",")}
	}
	for i := range values {
		values[i] = yamlfile.WithHome(values[i])
	}
	return values, err
}
