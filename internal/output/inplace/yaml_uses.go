package inplace

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/feedtune/feedtune/internal/base/yamlfile"
)

// An interpolation is OmegaConf's, and so Hydra's and LightningCLI's. Each leading dot goes up a level.
var interpolation = regexp.MustCompile(`\$\{\s*(?:oc\.select:\s*)?(\.*)([\w.-]+)\s*[,}]`)

// uses holds the dotted paths at which a document's values take effect.
type uses struct {
	// ofNode has those that aliases and merges lead to, and ofPath those that interpolate a path.
	ofNode map[*yaml.Node][]*place
	ofPath map[string]*place
}

// A place links to the one above, since the paths of a deep document would not fit in memory.
type place struct {
	above *place
	key   string
}

func (p *place) String() string {
	var keys []string
	for ; p != nil; p = p.above {
		keys = append(keys, p.key)
	}
	slices.Reverse(keys)
	return strings.Join(keys, ".")
}

func usesOf(top *yaml.Node) uses {
	u := uses{map[*yaml.Node][]*place{}, map[string]*place{}}
	u.visit(top, nil)
	return u
}

func (u uses) visit(node *yaml.Node, at *place) {
	if len(u.ofNode[node]) < 2 { // one of two is another
		u.ofNode[node] = append(u.ofNode[node], at)
	}
	switch node = yamlfile.Resolved(node); node.Kind {
	case yaml.MappingNode:
		u.visitMembers(node, at, map[string]bool{})
	case yaml.SequenceNode:
		for i, item := range node.Content {
			u.visit(item, &place{at, strconv.Itoa(i)})
		}
	default:
		for _, found := range interpolation.FindAllStringSubmatch(node.Value, -1) {
			from := at
			for range found[1] {
				if from != nil {
					from = from.above
				}
			}
			if found[1] == "" {
				from = nil
			}
			u.ofPath[(&place{from, found[2]}).String()] = at
		}
	}
}

// visitMembers takes a key from the first of the merged mappings that has it.
func (u uses) visitMembers(mapping *yaml.Node, at *place, taken map[string]bool) {
	var merged []*yaml.Node
	for pair := range slices.Chunk(mapping.Content, 2) {
		switch key, value := pair[0].Value, yamlfile.Resolved(pair[1]); {
		case pair[0].Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case pair[0].Tag == "!!merge":
			merged = append(merged, value)
		case !taken[key]:
			taken[key] = true
			u.visit(pair[1], &place{at, key})
		}
	}
	for _, other := range merged {
		if other = yamlfile.Resolved(other); other.Kind == yaml.MappingNode {
			u.visitMembers(other, at, taken)
		}
	}
}

// other returns a further place that would change with the value at path, or "".
func (u uses) other(node *yaml.Node, path string) string {
	for _, at := range u.ofNode[node] {
		if at.String() != path {
			return at.String()
		}
	}
	for ; path != ""; path = path[:max(0, strings.LastIndexByte(path, '.'))] {
		if at := u.ofPath[path]; at != nil {
			return at.String()
		}
	}
	return ""
}
