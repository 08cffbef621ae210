package inplace

import (
	"path/filepath"
	"strings"
	"testing"
)

// In each text OLD stands for a value that becomes 8 at the path data.loader.
var texts = map[string]string{
	"a.yaml":      "\ufeff# top\r\nn: 1\r\ndata:\r\n  loader:   # why\r\n    n:   OLD  # keep\r\n\r\n    z: [1]\r\n",
	"flow.YML":    "data: {é: 1, loader: {ü: 'x', n: OLD, z: 1}}\n",
	"merged.yaml": "data:\n  loader: &l\n    n: OLD\n    z: 1\nval:\n  <<: *l\n  n: 3\n  y: ${data.loader.z}\n",
	"a.json":      "{\n\t\"n\": 1, \"data\": {\"z\": [{\"n\": 2}], \"loader\": {\"n\" :  OLD }}\n}",
	"a.toml":      "n = 1\n[data.loader] # why\nn = OLD # keep\n[[data.list]]\nn = 3\n",
	"dotted.toml": "[data]\n\"loader\".n=OLD\n",
	"inline.toml": "data = { loader = { z = 1, n = OLD } }\n",
}

func TestOnlyTheValueChanges(t *testing.T) {
	for name, text := range texts {
		for _, old := range []string{"2", "true", `"${a.b}, \"c\""`, "-1.5"} {
			table, err := Find(name, []byte(strings.Replace(text, "OLD", old, 1)), "data.loader")
			if err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			if got, err := table.Set(map[string]string{"n": "8"}); string(got) != strings.Replace(text, "OLD", "8", 1) {
				t.Errorf("%s with %s: got %q, %v", name, old, got, err)
			}
		}
	}
}

func TestWhatCannotBeChangedSafelyIsRefused(t *testing.T) {
	for _, c := range []struct{ name, text, want string }{
		{"a.yaml", "data: {loadr: {n: 1}}", `no keys at "data.loader"`},
		{"a.json", `{"data": {"loader": 3}}`, "no keys at"},
		{"a.toml", "[[data.loader]]\nn = 1", "no keys at"},
		{"a.yaml", "data: {loader: {n: &shared 1}}\nother: *shared", "not one plain value"},
		{"a.yaml", "data:\n loader:\n  n: |\n   1\n", "not one plain value"},
		{"a.json", `{"data": {"loader": {"n": [1]}}}`, "not one plain value"},
		{"a.yaml", "data: {loader: &l {n: 1}}\nval: *l", "val.n would change with n"},
		{"a.yaml", "data: {loader: &l {n: 1}}\nval: {<<: [*l], z: 1}", "val.n would change"},
		{"a.yaml", "data: &d {loader: {n: 1}}\nall: [*d]", "all.0.loader.n would change"},
		{"a.yaml", "data: {loader: {n: 1}}\nlr: ${mul:${data.loader.n},2}", "lr would change"},
		{"a.yaml", "data:\n loader: {n: 1}\n val: ${.loader}", "data.val would change"},
		{"a.yaml", "data: &d {loader: {n: 1, again: *d}}", "over the limit"},
		{"a.json", `{"data": `, "cannot read a.json"},
		{"a.ini", "", "format is unknown"},
	} {
		table, err := Find(c.name, []byte(c.text), "data.loader")
		if err == nil {
			_, err = table.Set(map[string]string{"n": "8"})
		}
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got %v, want %q", c.text, err, c.want)
		}
	}
}

func FuzzSet(f *testing.F) {
	for name, text := range texts {
		f.Add(filepath.Ext(name), strings.Replace(text, "OLD", "2", 1))
	}
	f.Fuzz(func(t *testing.T, extension, text string) {
		table, err := Find("a"+extension, []byte(text), "data.loader")
		if err != nil || !table.Has("n") {
			return
		}
		if got, err := table.Set(map[string]string{"n": "8"}); err == nil &&
			strings.Count(Difference("a", []byte(text), got), "\n") > 3 {
			t.Errorf("more than a line changed: %q", got)
		}
	})
}

func TestFilesAsPythonAndOldEditorsSaveThem(t *testing.T) {
	for name, text := range map[string]string{
		"python.json": `{"best": -Infinity, "loss": NaN, "NaN": "NaN", "workers": 2, "limit": Infinity}`,
		"cr.yaml":     "# loader\rname: a\rworkers: 2\rlast: b\r",
	} {
		table, err := Find(name, []byte(text), "")
		if err != nil {
			t.Fatal(err)
		}
		got, err := table.Set(map[string]string{"workers": "16"})
		if string(got) != strings.Replace(text, "2", "16", 1) {
			t.Errorf("%s became %q: %v", name, got, err)
		}
	}
}
