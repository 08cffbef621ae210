package stream

import (
	"context"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"sort"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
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
func (d *Dataset) choose(entries []entry, root, pattern string) ([]*file, error) {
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
		start := fixedStart(name)
		from, _ := slices.BinarySearchFunc(entries, start, byKey)
		to := from + sort.Search(len(entries)-from, func(i int) bool {
			return !strings.HasPrefix(entries[from+i].key, start)
		})
		found := matching(entries[from:to], name)
		if len(found) == 0 {
			return nil, fmt.Errorf("%s%s is missing; check the name, or end a part of one with *", root, name)
		}
		files = append(files, d.dataAmong(found)...)
	}
	return files, nil
}

// matching returns the files that a pattern names, or if none of those is data, the files in the folders that it names.
func matching(entries []entry, pattern string) (files []*file) {
	for _, pattern := range []string{pattern, strings.TrimPrefix(strings.TrimSuffix(pattern, "/")+"/**", "/")} {
		files = nil
		for _, e := range entries {
			if matches(pattern, e.key) {
				files = append(files, e.file)
			}
		}
		if slices.ContainsFunc(files, func(f *file) bool { return f.format.container != unknown }) {
			break
		}
	}
	return files
}

// matches follows `datasets`, in which ** is any number of folders. A folder's name may itself look like a pattern.
func matches(pattern, key string) bool {
	found, _ := doublestar.Match(pattern, key)
	folder, isFolder := strings.CutSuffix(pattern, "**")
	return (found || isFolder && strings.HasPrefix(key, folder)) && !isUnlisted(pattern, key)
}

var unlistedPart = regexp.MustCompile(`(^|/)(\.[^/]*[^/.]|__[^/]*/)`)

// isUnlisted is for hidden files and folders, and those like __MACOSX, unless the pattern spells them out.
func isUnlisted(pattern, key string) bool {
	// The expression is slow.
	mayHave := strings.HasPrefix(key, ".") || strings.Contains(key, "/.") || strings.Contains(key, "__")
	return mayHave && len(unlistedPart.FindAllString(key, -1)) > len(unlistedPart.FindAllString(pattern, -1))
}

type listingKey struct{}

// WithListing returns a context under which Open reports how many files it has found so far.
func WithListing(ctx context.Context, progress func(files int)) context.Context {
	return context.WithValue(ctx, listingKey{}, progress)
}

func listed(ctx context.Context, files int) {
	if progress, ok := ctx.Value(listingKey{}).(func(int)); ok {
		progress(files)
	}
}

// escapeKey escapes all but the slashes and what no server needs escaped, as S3's signatures demand.
func escapeKey(key string) string {
	return strings.NewReplacer("+", "%20", "%2F", "/").Replace(url.QueryEscape(key))
}
