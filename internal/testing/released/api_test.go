// Package released holds the public Go packages to what each release exported.
package released

import (
	"bytes"
	"flag"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/gcexportdata"
	"golang.org/x/tools/go/packages"

	"github.com/feedtune/feedtune/internal/testing/testenv"
)

const module, extension = "github.com/feedtune/feedtune", ".export"

var record = flag.String("record", "", "keep the present export data in testdata/`NAME`, as that of a release")

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func publicPackages(t *testing.T, buildFlags ...string) (public []*packages.Package) {
	loaded, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedTypes, Dir: testenv.Path("."), BuildFlags: buildFlags}, "./...")
	if must(t, err); packages.PrintErrors(loaded) > 0 {
		t.FailNow()
	}
	for _, p := range loaded {
		if p.Name != "main" && !strings.Contains(p.PkgPath, "/internal/") {
			public = append(public, p)
		}
	}
	return public
}

func writeRelease(t *testing.T, dir string) {
	for _, p := range publicPackages(t, "-trimpath") {
		var data bytes.Buffer
		path := dir + strings.TrimPrefix(p.PkgPath, module) + extension
		must(t, gcexportdata.Write(&data, p.Fset, p.Types))
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		must(t, os.WriteFile(path, data.Bytes(), 0o644))
	}
}

func readRelease(t *testing.T, dir string) *apidiff.Module {
	release, files := &apidiff.Module{Path: module}, os.DirFS(dir)
	must(t, fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(files, path)
		must(t, err)
		p, err := gcexportdata.Read(bytes.NewReader(data), token.NewFileSet(), map[string]*types.Package{}, module+"/"+strings.TrimSuffix(path, extension))
		release.Packages = append(release.Packages, p)
		return err
	}))
	return release
}

func TestEveryReleasedGoNameStillWorks(t *testing.T) {
	if *record != "" {
		writeRelease(t, "testdata/"+*record)
	}
	now := &apidiff.Module{Path: module}
	for _, p := range publicPackages(t) {
		now.Packages = append(now.Packages, p.Types)
	}
	releases, _ := filepath.Glob("testdata/*")
	if len(releases) == 0 {
		t.Fatal("there is no export data")
	}
	for _, dir := range releases {
		for _, change := range apidiff.ModuleChanges(readRelease(t, dir), now).Changes {
			// Each migration raises this constant.
			isNewFormat := strings.HasPrefix(change.Message, "./storage.FormatVersion: value changed")
			if !change.Compatible && !isNewFormat {
				t.Errorf("since %s: %s", filepath.Base(dir), change.Message)
			}
		}
	}
}
