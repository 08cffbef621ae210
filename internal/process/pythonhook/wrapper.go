package pythonhook

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/feedtune/feedtune/internal/process/become"
)

// These bound the reading, since a command may name thousands of data files.
const (
	mostLookups     = 500
	mostScriptBytes = 256 << 10
)

// needsStandIns reports whether a command, or a script that it names, replaces PYTHONPATH outside Bash.
// A shell's own search for Python would find a stand-in, so a wrapper that uses the result of one gets none.
func needsStandIns(command []string) bool {
	if strings.HasPrefix(filepath.Base(command[0]), "python") {
		return false
	}
	r := readWrapper(command)
	return r.replacesPath && !r.searchesForPython
}

func readWrapper(command []string) wrapperReader {
	r := wrapperReader{seen: map[string]bool{}}
	if program, err := become.Find(command[0]); err == nil {
		r.readFile(program, bash, byShebang) // Bash runs one that has no shebang
	}
	r.readLine(strings.Join(command, " "), ".", otherShell)
	return r
}

// A shell says what interprets a piece of text.
type shell int

const (
	byShebang shell = iota
	bash
	otherShell
)

// A wrapperReader follows a command through the scripts that it names. It reads words, and parses no grammar.
type wrapperReader struct {
	seen                            map[string]bool
	replacesPath, searchesForPython bool
}

var (
	unquote      = strings.NewReplacer(`"`, "", `'`, "", ";", " ", "&", " ", "|", " ", "`", " ")
	pythonSearch = regexp.MustCompile(`\b(command +-[vV]|type( +-\w+)?) +["']?python[\d.]*["']?( *&?>)?`)
)

func (r *wrapperReader) readLine(line, dir string, current shell) {
	for _, search := range pythonSearch.FindAllString(line, -1) {
		r.searchesForPython = r.searchesForPython || !strings.HasSuffix(search, ">") // or only its status is used
	}
	next := byShebang
	for word := range strings.FieldsSeq(unquote.Replace(line)) {
		word = strings.Trim(word, "()")
		switch name := filepath.Base(word); {
		case strings.HasPrefix(word, "PYTHONPATH"):
			extends := strings.Count(word, "PYTHONPATH") > 1
			r.replacesPath = r.replacesPath || current != bash && !extends
		case name == "bash":
			current, next = bash, bash
		case slices.Contains([]string{"sh", "dash", "ash", "ksh", "zsh"}, name):
			current, next = otherShell, otherShell
		case word == "-c":
			next = byShebang
		case word == "." || word == "source":
			next = current
		case name == "make":
			r.readFile("Makefile", current, otherShell)
		case !strings.HasPrefix(word, "-") && mayBeScript(name):
			// A path that begins with an expansion is usually relative to the script, or to the working folder.
			if i := strings.LastIndex(word, "$"); i >= 0 {
				_, word, _ = strings.Cut(word[i:], "/")
			}
			r.readFile(word, current, next)
			r.readFile(filepath.Join(dir, word), current, next)
			next = byShebang
		}
	}
}

func mayBeScript(name string) bool {
	return slices.Contains([]string{"", ".sh", ".bash", ".zsh", ".env", ".slurm", ".sbatch"}, filepath.Ext(name))
}

func (r *wrapperReader) readFile(path string, caller, interpreter shell) {
	if path = filepath.Clean(path); r.seen[path] || len(r.seen) >= mostLookups {
		return
	}
	r.seen[path] = true
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > mostScriptBytes {
		return
	}
	text, _ := os.ReadFile(path) // the shell reports a script that cannot be read
	first, _, _ := strings.Cut(string(text), "\n")
	hasShebang := strings.HasPrefix(first, "#!")
	switch {
	case bytes.IndexByte(text, 0) >= 0 || hasShebang && strings.Contains(first, "python"):
		return
	case interpreter != byShebang:
	case !hasShebang:
		interpreter = caller
	case strings.Contains(first, "bash"):
		interpreter = bash
	default:
		interpreter = otherShell
	}
	for line := range strings.Lines(string(text)) {
		if !strings.HasPrefix(strings.TrimSpace(line), "#") {
			r.readLine(line, filepath.Dir(path), interpreter)
		}
	}
}
