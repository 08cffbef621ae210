package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/internal/session"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/task/bench"
	"github.com/feedtune/feedtune/internal/task/check"
	"github.com/feedtune/feedtune/internal/task/compare"
	"github.com/feedtune/feedtune/internal/task/serve"
	"github.com/feedtune/feedtune/internal/task/sweep"
	"github.com/feedtune/feedtune/internal/testing/testenv"
)

func matchesGolden(t *testing.T, path string, lines []string) {
	t.Helper()
	slices.Sort(lines)
	testenv.Golden(t, path, strings.Join(slices.Compact(lines), "\n")+"\n")
}

func TestGoldenFlags(t *testing.T) {
	var lines []string
	root := newRoot()
	for _, command := range append([]*cobra.Command{root}, root.Commands()...) {
		lines = append(lines, command.Name())
		command.LocalFlags().VisitAll(func(f *pflag.Flag) {
			line := command.Name() + " --" + f.Name
			lines = append(lines, fmt.Sprintf("%s %s default=%q alone=%q", line, f.Value.Type(), f.DefValue,
				strings.ReplaceAll(f.NoOptDefVal, os.TempDir(), "$TMPDIR")))
			if f.Shorthand != "" {
				lines = append(lines, line+" -"+f.Shorthand)
			}
			if words, ok := f.Value.(choice); ok {
				for _, word := range words.words {
					lines = append(lines, line+" "+word)
				}
			}
		})
	}
	matchesGolden(t, "testdata/golden/flags.txt", lines)
}

// stdoutOf runs feedtune in dir, with a database there.
func stdoutOf(t *testing.T, dir string, arguments ...string) []byte {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), "feedtune", arguments...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	cmd.Env = append(os.Environ(), "FEEDTUNE_DB=studies.db", "GORACE=atexit_sleep_ms=0")
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("feedtune %s: %v\n%s", arguments, err, &stderr)
	}
	return output
}

// keysOfType lists every path that the JSON of a type can have, even those left out when empty.
// A map's keys are the user's, and stand as *.
func keysOfType(path string, of reflect.Type) (keys []string) {
	switch of.Kind() {
	case reflect.Pointer:
		return keysOfType(path, of.Elem())
	case reflect.Slice, reflect.Array:
		return keysOfType(path+"[]", of.Elem())
	case reflect.Map:
		return keysOfType(path+".*", of.Elem())
	case reflect.Struct:
		for field := range of.Fields() {
			switch name, _, _ := strings.Cut(field.Tag.Get("json"), ","); {
			case field.Anonymous && name == "":
				keys = append(keys, keysOfType(path, field.Type)...)
			case field.IsExported() && name == "":
				keys = append(keys, keysOfType(path+"."+field.Name, field.Type)...)
			case field.IsExported() && name != "-":
				keys = append(keys, keysOfType(path+"."+name, field.Type)...)
			}
		}
	}
	if keys == nil {
		kind := strings.TrimRight(of.Kind().String(), "0123456789")
		return []string{
			path + " " + strings.NewReplacer("struct", "string", "interface", "any", "uint", "int").Replace(kind),
		}
	}
	return keys
}

// topKeys returns the keys of an object, or of the first in a list.
func topKeys(t *testing.T, output []byte) []string {
	var objects []map[string]any
	if json.Unmarshal(output, &objects) != nil {
		objects = make([]map[string]any, 1)
		if err := json.Unmarshal(output, &objects[0]); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
	}
	return slices.Sorted(maps.Keys(objects[0]))
}

func TestGoldenJSONKeys(t *testing.T) {
	var lines []string
	for command, printed := range map[string]any{
		"tune, show": studies.Study{}, "list": []studies.Overview{}, "probe": session.ProbeResult{},
		"check":   check.Report{},
		"compare": []compare.Row{}, "compare --list": []compare.Library{}, "sweep": session.SweepResult{},
		"sweep --dry-run": sweep.Plan{},
		"merge":           []session.MergedFile{}, "host": host.Info{}, "bench": []bench.Result{},
		"serve": serve.Counts{},
	} {
		lines = append(lines, keysOfType(command+": ", reflect.TypeOf(printed))...)
	}
	matchesGolden(t, "testdata/golden/json-types.txt", lines)
}

func TestGoldenJSONOfCommands(t *testing.T) {
	dir := t.TempDir()
	if err := os.Symlink(testenv.Path("landscapes/photos.json"), dir+"/photos.json"); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(dir+"/job.yaml", []byte("num_workers: 1\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	var lines []string
	for _, command := range []string{
		"tune --replay photos.json --seed 1 --budget 40s", "show", "list", "probe --replay photos.json --seed 1",
		"export", "export --format torch", "export --format transformers", "export --into job.yaml", "report",
		"record --replay photos.json --workers 0 --prefetch 1 --batch-size 64 --out mine.json",
		"merge --db all.db studies.db",
		"bench photos --seeds 1 --sampler grid", "sweep --dry-run", "sweep --kubernetes --nodelist n1",
	} {
		for _, key := range topKeys(t, stdoutOf(t, dir, append(strings.Fields(command), "--json")...)) {
			lines = append(lines, command+": "+key)
		}
	}
	matchesGolden(t, "testdata/golden/json-printed.txt", lines)
}
