package inplace

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/feedtune/feedtune/internal/base/yamlfile"
)

var quotedScalar = regexp.MustCompile(`^("([^"\\\n]|\\.)*"|'([^'\n]|'')*')`)

// locateYAML does not follow aliases and merges, whose values belong to other places too.
func locateYAML(text []byte, path []string) (map[string]span, error) {
	top, err := yamlfile.Parse(text)
	members := membersOf(top)
	for _, part := range path {
		members = membersOf(members[part])
	}
	if members == nil {
		return nil, err
	}
	values, uses := map[string]span{}, usesOf(top)
	for key, node := range members {
		at := spanOf(text, node)
		at.sharedWith = uses.other(node, strings.Join(append(slices.Clone(path), key), "."))
		values[key] = at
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
	return span{from: from, to: from + len(written)}
}
