package inplace

import (
	"bytes"
	"slices"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

func locateTOML(text []byte, path []string) (values map[string]span, err error) {
	if err := toml.Unmarshal(text, new(map[string]any)); err != nil {
		return nil, err
	}
	var visit func(table []string, pair *unstable.Node)
	visit = func(table []string, pair *unstable.Node) {
		full, value := append(slices.Clone(table), keyOf(pair)...), pair.Value()
		if value.Kind == unstable.InlineTable {
			for inner := value.Children(); inner.Next(); {
				visit(full, inner.Node())
			}
		}
		if !slices.Equal(full[:len(full)-1], path) {
			return
		}
		if values == nil {
			values = map[string]span{}
		}
		at := span{from: int(value.Raw.Offset), to: int(value.Raw.Offset + value.Raw.Length)}
		if value.Kind == unstable.InlineTable || value.Kind == unstable.Array ||
			bytes.Contains(text[at.from:at.to], []byte("\n")) {
			at = span{}
		}
		values[full[len(full)-1]] = at
	}
	var parser unstable.Parser
	var table []string
	for parser.Reset(text); parser.NextExpression(); {
		switch node := parser.Expression(); node.Kind {
		case unstable.Table:
			table = keyOf(node)
		case unstable.ArrayTable:
			table = append(keyOf(node), "") // no path leads into a list
		case unstable.KeyValue:
			visit(table, node)
		}
	}
	return values, parser.Error()
}

func keyOf(node *unstable.Node) (parts []string) {
	for part := node.Key(); part.Next(); {
		parts = append(parts, string(part.Node().Data))
	}
	return parts
}
