// Package layers holds the imports to the flow that docs/how-it-works/code.md draws.
package layers

import (
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"

	"github.com/feedtune/feedtune/internal/testing/testenv"
)

const module = "github.com/feedtune/feedtune/"

// A package may import from its own folder and from the layers below. Folders that share a line import nothing of each
// other.
var layers = [][]string{
	{"cmd", "scripts"},
	{"internal/testing"},
	{"internal/session"},
	{"internal/output"},
	{"internal/task"},
	{"tuner", "storage", "objectives"},
	{"internal/decide/offline", "internal/decide/online"},
	{"internal/advice"},
	{"internal/studies"},
	{"internal/decide", "internal/process"},
	{"probe", "stream"},
	{"internal/host"},
	{"internal/base", "python", "landscapes"},
}

func place(t *testing.T, path string) (layer int, folder string) {
	for layer, folders := range layers {
		if i := slices.IndexFunc(folders, func(f string) bool {
			return strings.HasPrefix(path+"/", module+f+"/")
		}); i >= 0 {
			return layer, folders[i]
		}
	}
	t.Fatalf("%s is in no layer", path)
	return 0, ""
}

func TestNoImportPointsBackUp(t *testing.T) {
	all, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedImports, Dir: testenv.Path(".")},
		"./...")
	if err != nil || len(all) < len(layers) {
		t.Fatalf("%d packages, error %v", len(all), err)
	}
	for _, p := range all {
		layer, folder := place(t, p.PkgPath)
		for path := range p.Imports {
			if !strings.HasPrefix(path, module) {
				continue
			}
			if theirLayer, theirs := place(t, path); theirs != folder &&
				(theirLayer <= layer || theirs == "internal/testing") {
				t.Errorf("%s imports %s", p.PkgPath, path)
			}
		}
	}
}
