package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v3"
)

// tuneCommand lets a plan be checked by the very flags that will run it.
type tuneCommand struct{}

func (tuneCommand) fresh() (*cobra.Command, *targetFlags) {
	cmd := &cobra.Command{}
	return cmd, addTuneFlags(cmd, &globals{})
}

func (t tuneCommand) Flags(name string, node *yaml.Node) (words []string, err error) {
	cmd, _ := t.fresh()
	flag := cmd.Flags().Lookup(name)
	if flag == nil || name == "study" {
		return nil, errors.New("unknown key; a target has name, target or command, and the long flag names of " +
			"`feedtune tune --help` but study")
	}
	values, err := valuesFor(flag, node)
	for _, value := range values {
		if words = append(words, "--"+name+"="+value); err == nil && !strings.Contains(value, "{") {
			err = flag.Value.Set(value)
		}
	}
	return words, err
}

func (t tuneCommand) Check(words []string) error {
	cmd, flags := t.fresh()
	if err := cmd.ParseFlags(words); err != nil {
		return err
	}
	options, err := flags.parse(cmd, cmd.Flags().Args(), nil)
	if err != nil {
		return err
	}
	if _, err := os.Stat(options.Request.Replay); options.Request.Replay != "" && err != nil {
		return fmt.Errorf("%w; check the path, which is read from the current folder", err)
	}
	return options.Validate()
}
