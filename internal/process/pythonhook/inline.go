package pythonhook

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/feedtune/feedtune/internal/process/become"
)

const (
	// folderVariable names the hook's folder. The wheel's .pth file reads it too.
	folderVariable = "_FEEDTUNE_AGENT"
	// scriptVariable carries a wrapper's text, which ps would show if it were an argument.
	scriptVariable = "_FEEDTUNE_SCRIPT"
	// mostInlineBytes is well below what Linux allows one variable.
	mostInlineBytes = 64 << 10
	keepHook        = `PYTHONPATH="$` + folderVariable + `${PYTHONPATH:+:$PYTHONPATH}" `
	// trap.bash watches a command that mentions PYTHONPATH.
	evalScript = `eval "unset ` + scriptVariable + `; $` + scriptVariable + `" # keeps-PYTHONPATH`
)

var (
	shellName   = regexp.MustCompile(`^(ba|da|a)?sh$`)
	shellFlags  = regexp.MustCompile(`^[-+][aefuxc]+$`)
	setsPath    = regexp.MustCompile(`\bPATH=`)
	namesPython = regexp.MustCompile(`(?i)python|\$\{?py|\.py\b|torchrun|accelerate|deepspeed|\$@`)
	// These start the program that follows them. Any other bare name may be a function, or is found among the
	// stand-ins.
	starters = strings.Fields("exec env nohup time nice ionice taskset numactl timeout stdbuf setsid srun mpirun")
)

// Inline returns the command to run in place of a wrapper that sets PYTHONPATH and starts Python by its path, or
// from an environment that it activates. That is the same shell on the same text, with the hook's folder in
// front of each such command. Any other command comes back as it is, with no variables.
func Inline(command, environment []string) (inlined, variables []string) {
	if dir := folderOf(environment); dir == "" {
		return command, nil
	} else if filepath.Base(command[0]) == "env" {
		return keepInEnv(command, dir), nil
	}
	shell, flags, rest := splitShell(command)
	if shell == nil {
		return command, nil
	}
	isBash, text := strings.HasSuffix(shell[len(shell)-1], "bash"), rest[0]
	if !isBash && !readWrapper(command).replacesPath {
		return command, nil
	}
	if !slices.ContainsFunc(flags, func(flag string) bool { return strings.Contains(flag, "c") }) {
		bytes, _ := os.ReadFile(rest[0]) // the shell reports a script that cannot be read
		if edited, isEdited := withKeptHook(string(bytes), isBash); isEdited {
			return slices.Concat(shell, flags, []string{"-c", evalScript}, rest), []string{
				scriptVariable + "=" + edited,
			}
		}
	} else if edited, isEdited := withKeptHook(text, isBash); isEdited {
		return slices.Concat(shell, flags, []string{edited}, rest[1:]), nil
	}
	return command, nil
}

// keepInEnv is for `env PYTHONPATH=src python train.py`.
func keepInEnv(command []string, dir string) []string {
	kept := slices.Clone(command)
	for i := 1; i < len(kept) && strings.Contains(kept[i], "="); i++ {
		if path, is := strings.CutPrefix(kept[i], "PYTHONPATH="); is {
			kept[i] = strings.TrimSuffix("PYTHONPATH="+dir+":"+path, ":")
		}
	}
	return kept
}

// splitShell returns nil unless the command is a shell with plain flags, or a script for one.
func splitShell(command []string) (shell, flags, rest []string) {
	words := command
	if program, err := become.Find(command[0]); err == nil && !shellName.MatchString(filepath.Base(command[0])) {
		words = slices.Concat(shebangOf(program), []string{program}, command[1:])
	}
	n := 1
	if filepath.Base(words[0]) == "env" && len(words) > 2 {
		n = 2
	}
	end := n
	for end < len(words) && shellFlags.MatchString(words[end]) {
		end++
	}
	if !shellName.MatchString(filepath.Base(words[n-1])) || end == len(words) || strings.HasPrefix(words[end], "-") {
		return nil, nil, nil
	}
	return words[:n], words[n:end], words[end:]
}

func shebangOf(program string) []string {
	if info, err := os.Stat(program); err != nil || info.Size() > mostInlineBytes {
		return nil
	}
	text, _ := os.ReadFile(program) // a program that cannot be read is no script
	first, _, _ := strings.Cut(string(text), "\n")
	if line, has := strings.CutPrefix(first, "#!"); has && !strings.Contains(line, "\r") {
		return strings.Fields(line)
	}
	return nil
}

// An insertion replaces the bytes from start to end.
type insertion struct {
	start, end uint
	text       string
}

// withKeptHook edits only what the trap of Bash and the stand-ins on PATH cannot reach.
func withKeptHook(text string, isBash bool) (edited string, isEdited bool) {
	file, err := syntax.NewParser().Parse(strings.NewReader(text), "")
	if err != nil || len(text) > mostInlineBytes {
		return "", false
	}
	var commands, sources []insertion
	// A wrapper that searches for Python gets no stand-ins, and one that sets PATH passes them by.
	activates, knowsItsFile := setsPath.MatchString(text) || pythonSearch.MatchString(text), false
	for node := range syntax.Preorder(file) {
		switch node := node.(type) {
		case *syntax.CallExpr:
			if len(node.Args) > 0 && slices.Contains([]string{".", "source"}, node.Args[0].Lit()) {
				activates = true
			}
		case *syntax.ParamExp:
			if node.Param != nil && node.Param.Value == "BASH_SOURCE" {
				own, isOwn := asDollarZero(node)
				sources, knowsItsFile = append(sources, own), knowsItsFile || !isOwn
			}
		}
	}
	for node := range syntax.Preorder(file) {
		if call, isCall := node.(*syntax.CallExpr); isCall && len(call.Args) > 0 {
			commands = append(commands, keepFor(call, text, isBash, activates)...)
		}
	}
	if commands == nil || knowsItsFile {
		return "", false
	}
	edits := slices.Concat(commands, sources)
	slices.SortStableFunc(edits, func(a, b insertion) int { return int(b.start) - int(a.start) })
	for _, edit := range edits {
		text = text[:edit.start] + edit.text + text[edit.end:]
	}
	return text, true
}

func keepFor(call *syntax.CallExpr, text string, isBash, activates bool) []insertion {
	first, name := call.Args[0], call.Args[0].Lit()
	isByPath := name == "" || strings.Contains(name, "/") || slices.Contains(starters, name)
	if !namesPython.MatchString(text[first.Pos().Offset():call.End().Offset()]) ||
		!isByPath && (!activates || !slices.Contains(standIns, name) || name == "which") {
		return nil
	}
	for _, word := range call.Args[1:] {
		start := word.Pos().Offset()
		if strings.HasPrefix(text[start:], "PYTHONPATH=") && word.End().Offset() > start+uint(len("PYTHONPATH=")) &&
			slices.Contains(starters, name) {
			at := start + uint(len("PYTHONPATH="))
			return []insertion{{at, at, `"$` + folderVariable + `":`}}
		}
	}
	if isBash && !slices.ContainsFunc(call.Assigns, func(a *syntax.Assign) bool {
		return a.Name.Value == "PYTHONPATH"
	}) {
		return nil
	}
	return []insertion{{first.Pos().Offset(), first.Pos().Offset(), keepHook}}
}

// asDollarZero is needed since text that is evaluated has no BASH_SOURCE.
func asDollarZero(node *syntax.ParamExp) (own insertion, isOwn bool) {
	own = insertion{node.Param.Pos().Offset(), node.Param.End().Offset(), "0"}
	if node.Index == nil {
		return own, !node.Length
	}
	index, isWord := node.Index.(*syntax.Word)
	own.end = node.Index.End().Offset() + 1
	return own, isWord && index.Lit() == "0"
}
