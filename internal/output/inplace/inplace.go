// Package inplace changes values in a YAML, JSON or TOML text, and leaves every other byte as it is.
package inplace

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"
)

// A span is where a value stands. It is empty for one that cannot be replaced, such as a list.
type span struct {
	from, to int
	// sharedWith names another key that would change with it.
	sharedWith string
}

// A Table is the keys at one path of a text.
type Table struct {
	// HasNull says that the format can write null.
	HasNull bool

	name   string
	text   []byte
	locate locator
	path   []string
	values map[string]span
}

// A locator returns the keys at a path, or nil if it leads to no table. Offsets count from the start of text.
type locator func(text []byte, path []string) (map[string]span, error)

var locators = map[string]locator{".yaml": locateYAML, ".yml": locateYAML, ".json": locateJSON, ".toml": locateTOML}

// Find reads the table at a dotted path, which is "" for the top. The format follows from the name.
func Find(name string, text []byte, at string) (*Table, error) {
	extension := strings.ToLower(filepath.Ext(name))
	t := &Table{
		HasNull: extension != ".toml", name: name, text: text, locate: locators[extension],
		path: strings.FieldsFunc(at, func(r rune) bool { return r == '.' }),
	}
	if t.locate == nil {
		return nil,
			fmt.Errorf(
				"%s is not named .yaml, .yml, .json or .toml, so its format is unknown; rename it, or use --out", name)
	}
	var err error
	if t.values, err = t.read(text); err != nil {
		return nil, fmt.Errorf("cannot read %s: %w; fix it, and save it as UTF-8", name, err)
	}
	if t.values == nil {
		return nil, fmt.Errorf("%s has no keys at %q; check --at, whose parts are joined by dots", name, at)
	}
	return t, nil
}

func (t *Table) read(text []byte) (map[string]span, error) {
	if !utf8.Valid(text) {
		return nil, errors.New("it is not UTF-8")
	}
	plain := withLineFeeds(bytes.TrimPrefix(text, []byte("\ufeff")))
	values, err := t.locate(plain, t.path)
	for key, at := range values {
		values[key] = span{at.from + len(text) - len(plain), at.to + len(text) - len(plain), at.sharedWith}
	}
	return values, err
}

// withLineFeeds turns each line end that is a CR alone into an LF, which moves no offset.
func withLineFeeds(text []byte) []byte {
	text = slices.Clone(text)
	for i, c := range text {
		if c == '\r' && !bytes.HasPrefix(text[i:], []byte("\r\n")) {
			text[i] = '\n'
		}
	}
	return text
}

// Has reports whether the table has a key.
func (t *Table) Has(key string) bool {
	_, has := t.values[key]
	return has
}

// Literal returns a plain value as it is written.
func (t *Table) Literal(key string) string {
	return string(t.text[t.values[key].from:t.values[key].to])
}

// Set returns the text with new values, each given as its literal.
func (t *Table) Set(literals map[string]string) ([]byte, error) {
	text := slices.Clone(t.text)
	lastFirst := func(a, b string) int { return t.values[b].from - t.values[a].from }
	for _, key := range slices.SortedFunc(maps.Keys(literals), lastFirst) {
		at := t.values[key]
		if at.from == at.to {
			return nil,
				fmt.Errorf("%s: %s is not one plain value of its own, so nothing was changed; give it one, such as 0",
					t.name, key)
		}
		if at.sharedWith != "" && t.Literal(key) != literals[key] {
			return nil, fmt.Errorf("%s: %s would change with %s, through an anchor or an interpolation, so nothing "+
				"was changed; give it a value of its own, or set %s to %s by hand",
				t.name, at.sharedWith, key, key, literals[key])
		}
		text = slices.Replace(text, at.from, at.to, []byte(literals[key])...)
	}
	after, err := t.read(text)
	for key, literal := range literals {
		if at := after[key]; err != nil || string(text[at.from:at.to]) != literal {
			return nil, fmt.Errorf("%s: %s would not read back as %s, so nothing was changed; set it by hand", t.name,
				key, literal)
		}
	}
	return text, nil
}

// Difference lists the lines that differ between a text and what Set made of it, which has as many.
func Difference(name string, before, after []byte) string {
	var text strings.Builder
	was, is := bytes.Split(withLineFeeds(before), []byte("\n")), bytes.Split(withLineFeeds(after), []byte("\n"))
	for i := range min(len(was), len(is)) {
		if !bytes.Equal(was[i], is[i]) {
			fmt.Fprintf(&text, "%s:%d\n-%s\n+%s\n", name, i+1, bytes.TrimRight(was[i], "\r"),
				bytes.TrimRight(is[i], "\r"))
		}
	}
	return text.String()
}
