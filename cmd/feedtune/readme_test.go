package main

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/feedtune/feedtune/internal/testing/testenv"
)

var (
	codeBlock = regexp.MustCompile("(?s)```(\\w+)\n(.*?)```")
	fileName  = regexp.MustCompile(`(?m)\A(?:#!.*\n)?# (\S+\.\w+)$`)
)

// shortBudgets stands in for feedtune, so that a page's commands take seconds.
const shortBudgets = `#!/bin/sh
export PATH=${PATH#*:}
command=$1
shift
case "$command $*" in
sweep*--show*) ;;
sweep*) set -- --budget 2s --data-size 16MiB "$@" ;;
compare*) set -- --budget 3s "$@" --samples 300 ;;
tune* | probe* | check* | diff*) set -- --budget ${BUDGET:-6s} "$@" ;;
esac
exec feedtune "$command" "$@"
`

func TestTheREADMEsExamples(t *testing.T) {
	scripts{}.runPage(t, "README.md", "grep -E '^workers: [0-9]+$' loader.yaml")
}

// runPage runs a page's commands in order. A block whose first line names a file is saved as that.
func (s scripts) runPage(t *testing.T, page, lastCommand string) {
	text, err := os.ReadFile(testenv.Path(page))
	if err != nil {
		t.Fatal(err)
	}
	files := map[string]string{"bin/feedtune": shortBudgets}
	for _, block := range codeBlock.FindAllStringSubmatch(string(text), -1) {
		if name := fileName.FindStringSubmatch(block[2]); name != nil {
			files[name[1]] = block[2]
		} else {
			files["page."+block[1]] += block[2]
		}
	}
	// The wheel's own test installs it, and this test is a part of that script.
	commands := regexp.MustCompile(`(?m)^(pip install|scripts/test.sh).*$|go run ./cmd/`).
		ReplaceAllString(files["page.sh"], "")
	files["page.sh"] = commands + lastCommand + "\n"
	script := `symlink examples -> $REPO/examples
exec sh -c 'cp -n $REPO/cmd/feedtune/testdata/guides/* . || true'
chmod 755 bin/feedtune
env PATH=$WORK/bin:$PATH
env SCRATCH=$WORK MASTER_ADDR=127.0.0.1 PET_LOCAL_ADDR=127.0.0.1
exec bash -ex page.sh
`
	for name, content := range files {
		script += fmt.Sprintf("-- %s --\n%s", name, content)
	}
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "page.txtar"), []byte(script), 0o600); err != nil {
		t.Fatal(err)
	}
	s.run(t, dir+"/page")
}

func TestEachLinkInTheDocsLeadsSomewhere(t *testing.T) {
	pages, _ := filepath.Glob(testenv.Path("*.md"))
	err := filepath.WalkDir(testenv.Path("docs"), func(path string, _ fs.DirEntry, err error) error {
		if filepath.Ext(path) == ".md" {
			pages = append(pages, path)
		}
		return err
	})
	if err != nil || len(pages) < 10 {
		t.Fatal(pages, err)
	}
	for _, page := range pages {
		text, _ := os.ReadFile(page)
		for _, link := range regexp.MustCompile(`]\(([^:)#]*)(?:#([^)]*))?\)`).FindAllStringSubmatch(string(text), -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			_, err := os.Stat(target)
			content, _ := os.ReadFile(target) // a folder has none
			headings := strings.NewReplacer(" ", "-", "'", "", "`", "").Replace(strings.ToLower(string(content)))
			if err != nil || link[2] != "" && !strings.Contains(headings, "#-"+link[2]+"\n") {
				t.Errorf("%s links to %s", page, link[0])
			}
		}
	}
}
