// Package yamlfile reads the YAML that users write by hand, in which keys are flags' names.
package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/feedtune/feedtune/internal/base/textfile"
)

// MaxBytes is the size of the largest file.
const MaxBytes = 1 << 20

// Read returns the top node of a file, or nil if it holds none.
func Read(path string) (*yaml.Node, error) {
	data, err := textfile.Read(path, MaxBytes)
	if err != nil {
		return nil, err
	}
	data = bytes.ReplaceAll(data, []byte("\u00a0"), []byte(" ")) // text pasted from a web page
	top, err := Parse(data)
	if err != nil && !errors.Is(err, errTooLarge) {
		err = fmt.Errorf("%w; write one `key: value` on each line, indented with spaces", err)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return top, nil
}

var errTooLarge = errors.New("with its aliases written out it is over the limit of 4 MiB; use fewer of them")

// Parse returns the top node of a text, or nil. It is safe to follow every alias in it.
func Parse(text []byte) (*yaml.Node, error) {
	var document yaml.Node
	if err := yaml.Unmarshal(text, &document); err != nil || len(document.Content) == 0 ||
		document.Content[0].Tag == "!!null" {
		return nil, err
	}
	if expandedSize(document.Content[0], map[*yaml.Node]int{}) > maxExpanded {
		return nil, errTooLarge
	}
	return document.Content[0], nil
}

const maxExpanded = 4 * MaxBytes

func expandedSize(node *yaml.Node, ofAnchors map[*yaml.Node]int) int {
	node = Resolved(node)
	if size, known := ofAnchors[node]; known {
		return size
	}
	size := 1 + len(node.Value)
	if node.Anchor != "" {
		ofAnchors[node] = maxExpanded + 1 // one that contains itself has no end
		defer func() { ofAnchors[node] = size }()
	}
	for _, child := range node.Content {
		size = min(size+expandedSize(child, ofAnchors), maxExpanded+1)
	}
	return size
}

// Each visits the keys of a mapping, spelt as flags. An error gets the file and the line of its key.
func Each(path string, mapping *yaml.Node, visit func(name string, value *yaml.Node) error) error {
	seen := map[string]bool{}
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		key := mapping.Content[i]
		name := strings.ReplaceAll(strings.ToLower(strings.TrimLeft(strings.TrimSpace(key.Value), "-")), "_", "-")
		err := errors.New("the key is given twice; keep one")
		if !seen[name] {
			err = visit(name, Resolved(mapping.Content[i+1]))
		}
		if err != nil {
			return At(path, key.Line, key.Value, err)
		}
		seen[name] = true
	}
	return nil
}

type placed struct{ error }

func (p placed) Unwrap() error { return p.error }

// At says where an error lies, unless it says so already.
func At(path string, line int, name string, err error) error {
	if _, has := errors.AsType[placed](err); has {
		return err
	}
	return placed{fmt.Errorf("%s, line %d, %q: %w", path, line, name, err)}
}

// Resolved follows an alias.
func Resolved(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// Values reads a value or a list of values. With pairs it also reads a mapping, as NAME=VALUES.
func Values(node *yaml.Node, pairs bool) ([]string, error) {
	var values []string
	switch node = Resolved(node); {
	case node.Kind == yaml.ScalarNode && (node.Tag != "!!null" || node.Value != ""):
		return []string{node.Value}, nil
	case node.Kind == yaml.SequenceNode:
		for _, item := range node.Content {
			if item = Resolved(item); item.Kind != yaml.ScalarNode {
				return nil,
					errors.New("a list may hold only plain values, such as [2, 4, 8]; put quotes around one that " +
						"starts with {")
			}
			values = append(values, item.Value)
		}
	case node.Kind == yaml.MappingNode && pairs:
		for i := 0; i < len(node.Content); i += 2 {
			inner, err := Values(node.Content[i+1], false)
			if err != nil {
				return nil, err
			}
			values = append(values, node.Content[i].Value+"="+strings.Join(inner, ","))
		}
	default:
		return nil, errors.New("give a value, or a list of values; put quotes around one that starts with {")
	}
	return values, nil
}

// WithHome expands a leading ~/, as a shell would.
func WithHome(value string) string {
	if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(value, "~/") {
		return filepath.Join(home, value[2:])
	}
	return value
}
