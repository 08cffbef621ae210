package stream

import (
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"
)

// An entry is a file in a store's listing, and its name there.
type entry struct {
	key string
	*file
}

// fixedStart returns what every key that a pattern matches begins with.
func fixedStart(pattern string) string {
	if at := strings.IndexAny(pattern, "*?[{"); at >= 0 {
		return pattern[:at]
	}
	return pattern
}

// choose returns the files that a pattern names: keys, folders or matches, after its braces are expanded.
// root stands before a key in messages.
func choose(entries []entry, root, pattern string) ([]*file, error) {
	names, err := expandBraces(pattern)
	if err != nil {
		return nil, err
	}
	byKey := func(e entry, key string) int { return strings.Compare(e.key, key) }
	slices.SortFunc(entries, func(a, b entry) int { return byKey(a, b.key) })
	var files []*file
	for _, name := range names {
		if at, exact := slices.BinarySearchFunc(entries, name, byKey); exact && !strings.HasSuffix(name, "/") {
			if entries[at].format.container == unknown {
				return nil, unknownFormat(root + name)
			}
			files = append(files, entries[at].file)
			continue
		}
		var found []*file
		start := fixedStart(name)
		from, _ := slices.BinarySearchFunc(entries, start, byKey)
		for _, e := range entries[from:] {
			if !strings.HasPrefix(e.key, start) {
				break
			}
			if matches(name, e.key) && !isHidden(path.Base(e.key)) {
				found = append(found, e.file)
			}
		}
		if len(found) == 0 {
			return nil, fmt.Errorf("%s%s is missing; check the name, or end a part of one with *", root, name)
		}
		files = append(files, dataAmong(found)...)
	}
	return files, nil
}

// matches reports whether a pattern names a key, or a folder above it.
func matches(pattern, key string) bool {
	pattern = strings.TrimSuffix(pattern, "/")
	for ; pattern != "" && key != "." && key != "/"; key = path.Dir(key) {
		if found, _ := path.Match(pattern, key); found || pattern == key {
			return true
		}
	}
	return pattern == ""
}

// escapeKey escapes all but the slashes and what no server needs escaped, as S3's signatures demand.
func escapeKey(key string) string {
	return strings.NewReplacer("+", "%20", "%2F", "/").Replace(url.QueryEscape(key))
}
