package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/feedtune/feedtune/internal/testing/testenv"
)

var (
	codeBlock = regexp.MustCompile("(?s)```(sh|python)\n(.*?)```")
	comment   = regexp.MustCompile(`\s+#.*`)
)

func TestTheREADMEsExamples(t *testing.T) { runREADME(t, " --budget 6s", "") }

// runREADME runs the README's feedtune commands in order, with its Python saved as loader.py.
func runREADME(t *testing.T, tuneFlags, lastChecks string) {
	readme, err := os.ReadFile(testenv.Path("README.md"))
	if err != nil {
		t.Fatal(err)
	}
	script, files := "symlink examples -> $REPO/examples\nsymlink landscapes -> $REPO/landscapes\n", ""
	for _, block := range codeBlock.FindAllStringSubmatch(string(readme), -1) {
		if block[1] == "python" {
			files += "-- loader.py --\n" + block[2]
			continue
		}
		for line := range strings.Lines(block[2]) {
			line = strings.Replace(comment.ReplaceAllString(strings.TrimSpace(line), ""), "go run ./cmd/", "", 1)
			if strings.HasPrefix(line, "feedtune tune") {
				line += tuneFlags
			}
			if strings.HasPrefix(line, "feedtune") {
				script += "exec " + line + "\n"
			}
		}
	}
	dir := t.TempDir()
	script += "grep '^workers: \\d+$' loader.yaml\n"
	if err := os.WriteFile(filepath.Join(dir, "readme.txtar"), []byte(script+lastChecks+files), 0o600); err != nil {
		t.Fatal(err)
	}
	runScripts(t, dir)
}
