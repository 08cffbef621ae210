package stream

import (
	"bytes"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/feedtune/feedtune/internal/base/yamlfile"
)

const splitWord = `(train|training|validation|valid|dev|val|test|testing|eval|evaluation)`

// Without a card, `datasets` takes the files of the first of these that any file has.
var splitLayouts = []*regexp.Regexp{
	regexp.MustCompile(`^data/[^/]*-\d{5}-of-\d{5}[^/]*\.[^/]*$`),
	regexp.MustCompile(`(^|[-._ 0-9/])` + splitWord + `([-._ 0-9][^/]*)?/`),
	regexp.MustCompile(`(^|[-._ 0-9/])` + splitWord + `[-._ 0-9][^/]*$`),
}

var frontMatter = regexp.MustCompile(`(?s)^\s*---\r?\n(.*?)\r?\n---`)

// A configuration is one of the datasets that a card describes.
type configuration struct {
	Name    string `yaml:"config_name"`
	Default bool
	Folder  string    `yaml:"data_dir"`
	Files   yaml.Node `yaml:"data_files"`
}

// defaultFiles returns the files of a repository that load_dataset reads, over all its splits.
func (d *Dataset) defaultFiles(ctx context.Context, entries []entry) ([]entry, error) {
	var configurations []configuration
	if i := slices.IndexFunc(entries, func(e entry) bool {
		return e.key == "README.md"
	}); i >= 0 && entries[i].size > 0 {
		card, err := d.readWhole(ctx, entries[i].file, 0)
		if err != nil {
			return nil, err
		}
		configurations = configurationsIn(card)
	}
	var chosen configuration
	if len(configurations) > 0 {
		chosen = configurations[max(0,
			slices.IndexFunc(configurations, func(c configuration) bool { return c.Default || c.Name == "default" }))]
	}
	if len(configurations) > 1 {
		d.choices = append(d.choices,
			fmt.Sprintf("Reading the configuration %.60q, one of %d in the card; for another, add its folder or a "+
				"pattern to the address", chosen.Name, len(configurations)))
	}
	if kept := chosen.among(entries); slices.ContainsFunc(kept, func(e entry) bool {
		return e.format.container != unknown
	}) {
		return kept, nil
	}
	return entries, nil
}

// configurationsIn takes a header that cannot be read for none.
func configurationsIn(card []byte) []configuration {
	var header struct{ Configs []configuration }
	if found := frontMatter.FindSubmatch(bytes.TrimPrefix(card, []byte("\ufeff"))); found != nil {
		if top, _ := yamlfile.Parse(found[1]); top != nil {
			_ = top.Decode(&header)
		}
	}
	return header.Configs
}

func (c configuration) among(entries []entry) []entry {
	folder := strings.TrimLeft(strings.Trim(c.Folder, "/")+"/", "./")
	keeping := func(keeps func(key string) bool) []entry {
		return slices.DeleteFunc(slices.Clone(entries), func(e entry) bool {
			key, inside := strings.CutPrefix(e.key, folder)
			return !inside || !keeps(key)
		})
	}
	if patterns := patternsIn(&c.Files); patterns != nil {
		return keeping(func(key string) bool {
			return slices.ContainsFunc(patterns, func(pattern string) bool {
				return matches(strings.TrimPrefix(pattern, "./"), key)
			})
		})
	}
	for _, layout := range splitLayouts {
		if kept := keeping(func(key string) bool {
			return layout.MatchString(key) && !isUnlisted("", key)
		}); len(kept) > 0 {
			return kept
		}
	}
	return keeping(func(string) bool { return true })
}

// patternsIn reads a pattern, a list of them, or a list of splits with a path each.
func patternsIn(node *yaml.Node) (patterns []string) {
	if node = yamlfile.Resolved(node); node.Kind == yaml.ScalarNode {
		return []string{node.Value}
	}
	for i, child := range node.Content {
		if node.Kind == yaml.SequenceNode || i%2 == 1 && node.Content[i-1].Value == "path" {
			patterns = append(patterns, patternsIn(child)...)
		}
	}
	return patterns
}
