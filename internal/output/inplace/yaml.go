package inplace

import (
	"bytes"
	"regexp"
	"slices"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

var quotedScalar = regexp.MustCompile(`^("([^"\\\n]|\\.)*"|'([^'\n]|'')*')`)

// locateYAML does not follow aliases and merges, whose values belong to other places too.
func locateYAML(text []byte, path []string) (map[string]span, error) {
	var document yaml.Node
	if err := yaml.Unmarshal(text, &document); err != nil || len(document.Content) == 0 {
		return nil, err
	}
	members := membersOf(document.Content[0])
	for _, part := range path {
		members = membersOf(members[part])
	}
	if members == nil {
		return nil, nil
	}
	values := map[string]span{}
	for key, node := range members {
		values[key] = spanOf(text, node)
	}
	return values, nil
}

func membersOf(node *yaml.Node) map[string]*yaml.Node {
	if node == nil || node.Kind != yaml.MappingNode {
		return nil
	}
	members := map[string]*yaml.Node{}
	for pair := range slices.Chunk(node.Content, 2) {
		members[pair[0].Value] = pair[1]
	}
	return members
}

func spanOf(text []byte, node *yaml.Node) span {
	rest := text
	for range node.Line - 1 {
		_, rest, _ = bytes.Cut(rest, []byte("\n"))
	}
	for range node.Column - 1 {
		_, size := utf8.DecodeRune(rest)
		rest = rest[size:]
	}
	from, written := len(text)-len(rest), []byte(node.Value)
	switch {
	case node.Kind == yaml.AliasNode:
		written = []byte("*" + node.Value)
	case node.Kind != yaml.ScalarNode || node.Anchor != "":
		return span{}
	case node.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0:
		written = quotedScalar.Find(rest)
	}
	if !bytes.HasPrefix(rest, written) {
		return span{}
	}
	return span{from, from + len(written)}
}
