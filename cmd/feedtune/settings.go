package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/spf13/cobra"

	"github.com/feedtune/feedtune/internal/base/textfile"
	"github.com/feedtune/feedtune/internal/base/yamlfile"
	"github.com/feedtune/feedtune/internal/output/export"
	"github.com/feedtune/feedtune/internal/output/view"
	"github.com/feedtune/feedtune/internal/session"
	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/storage"
)

// newSettings serves feedtune.load in Python, which has no reader of YAML.
func newSettings(g *globals) *cobra.Command {
	return &cobra.Command{
		Use: "settings", Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, arguments []string) error {
			name := arguments[0]
			if info, err := os.Stat(name); err == nil && !info.IsDir() ||
				slices.Contains([]string{"yaml", "json", "toml"}, export.FormatOf(name)) {
				settings, err := readSettings(name)
				if err != nil {
					return fmt.Errorf("%w; name a YAML, JSON or TOML file from `feedtune export`, or a study", err)
				}
				return view.JSON(cmd.OutOrStdout(), forPython{Value: settings})
			}
			return g.withDatabase(storage.OpenExisting, func(db *storage.DB) error {
				study, err := session.Find(db, name)
				if err != nil {
					return err
				}
				result, err := export.Answer(study, "json", "")
				if err == nil {
					_, err = fmt.Fprintf(cmd.OutOrStdout(), `{"value": %s}`, result.Data)
				}
				return err
			})
		},
	}
}

func readSettings(path string) (settings map[string]any, err error) {
	if strings.EqualFold(filepath.Ext(path), ".toml") {
		var text []byte
		if text, err = textfile.Read(path, yamlfile.MaxBytes); err == nil {
			err = toml.Unmarshal(text, &settings)
		}
	} else if top, readErr := yamlfile.Read(path); top != nil {
		err = top.Decode(&settings)
	} else {
		err = readErr
	}
	if err == nil && len(settings) == 0 {
		err = fmt.Errorf("%s holds no settings", path)
	}
	byKnob := map[string]any{}
	for key, value := range settings {
		knob := knobNamed(strings.ToLower(key))
		traits := probe.TraitsOf(knob)
		if whole, is64 := value.(int64); is64 {
			value = int(whole)
		}
		if !slices.ContainsFunc(probe.KnownKnobs(), func(known probe.Traits) bool { return known.Name == knob }) {
			knob = key
		} else if _, isSwitch := value.(bool); value != nil &&
			(traits.Check(value) != nil || traits.Switch && !isSwitch) {
			return nil, fmt.Errorf("%s: %s cannot be %v", path, key, value)
		}
		byKnob[knob] = value
	}
	return byKnob, err
}
