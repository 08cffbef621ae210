package compare

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/feedtune/feedtune/internal/base/redact"
	agent "github.com/feedtune/feedtune/objectives/python"
	"github.com/feedtune/feedtune/python"
)

// Pythons says where each library's interpreter is.
type Pythons struct {
	// usual is for the libraries that have no other. "" is the active environment's.
	usual string
	own   map[string]string
	// dir holds the environments that Install builds.
	dir string
}

// NewPythons reads the values of --python: a PATH for all, or LIBRARY=PATH.
func NewPythons(values []string, libraries []*Library) (Pythons, error) {
	p := Pythons{
		own: map[string]string{},
		dir: cmp.Or(os.Getenv("FEEDTUNE_ENVIRONMENTS"), filepath.Join(cacheDir(), "environments")),
	}
	for _, value := range values {
		name, path, isOwn := strings.Cut(value, "=")
		if isOwn = isOwn && !strings.Contains(name, "/"); !isOwn {
			path = value
		}
		path, err := agent.FindInterpreter(path)
		switch name = strings.ToLower(name); {
		case err != nil:
			return p, err
		case !isOwn:
			p.usual = path
		case slices.Contains(Names(), name) ||
			slices.ContainsFunc(libraries, func(l *Library) bool { return l.Name == name }):
			p.own[name] = path
		default:
			return p, fmt.Errorf("--python %s: there is no library %q; write it like --python ffcv=env/bin/python",
				value, name)
		}
	}
	return p, nil
}

// Every environment has these, for the shared transform and the model.
var basics = []string{"torch==2.11.0", "torchvision==0.26.0", "pillow==13.0.0", "numpy==2.4.6"}

const pinnedPython, builtMark = "3.11", "feedtune-built"

func (p Pythons) environment(l *Library) string {
	constraints, _ := python.Compare.ReadFile("feedtune_compare/constraints.txt") // it is embedded
	return filepath.Join(p.dir,
		fmt.Sprintf("%s-%.4x", l.Name, sha256.Sum256(fmt.Append(constraints, l.dependencies, basics))))
}

func (p Pythons) isBuilt(l *Library) bool {
	_, err := os.Stat(filepath.Join(p.environment(l), builtMark))
	return err == nil
}

// Locate finds a library's Python, and whether the modules that it needs under some conditions are there.
func (p Pythons) Locate(ctx context.Context, l *Library, c Conditions) {
	const finder = `import importlib.util as u, sys
def lacks(name):
    try: return u.find_spec(name) is None
    except ImportError: return True
print(*filter(lacks, sys.argv[1:]), sep=", ")`
	name, modules := p.own[l.Name], l.imports
	if name == "" && p.isBuilt(l) {
		name = p.environment(l)
	}
	if c.Has(Model) {
		modules = slices.Concat(modules, []string{"torchvision"})
	}
	var output []byte
	var err error
	if l.Python, err = agent.FindInterpreter(cmp.Or(name, p.usual)); err == nil {
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		cmd := exec.CommandContext(ctx, l.Python, append([]string{"-c", finder}, modules...)...)
		cmd.Dir = "/" // here, a folder named datasets would pass for the library
		output, err = cmd.Output()
	}
	lacked := strings.TrimSpace(string(output))
	switch l.Installed = err == nil && lacked == ""; {
	case err != nil:
		l.Missing = fmt.Sprintf("its Python does not run: %v", err)
	case lacked != "":
		l.Missing = fmt.Sprintf("not installed: %s lacks %s; add --install, or --python %s=PATH", l.Python, lacked,
			l.Name)
	}
}

// Install builds a library's environment with uv, unless it is built or the user named one.
func (p Pythons) Install(ctx context.Context, uv string, l *Library, say func(string, ...any)) error {
	if p.own[l.Name] != "" || p.isBuilt(l) {
		return nil
	}
	dir := p.environment(l)
	say("Installing %s into %s", l.Name, dir)
	constraints, _ := python.Compare.ReadFile("feedtune_compare/constraints.txt")
	if !l.Tested { // a user's adapter brings its own pins
		constraints = nil
	}
	for _, arguments := range [][]string{
		{"venv", "--clear", "--python", pinnedPython, dir},
		slices.Concat([]string{"pip", "install", "--python", dir, "--constraints", "-", "--"}, l.requirements()),
	} {
		cmd := exec.CommandContext(ctx, uv, append([]string{"--quiet"}, arguments...)...)
		cmd.Stdin = bytes.NewReader(constraints)
		if output, err := cmd.CombinedOutput(); err != nil {
			_ = os.RemoveAll(dir) // half an environment serves nobody
			hint := ""
			if l.needs != "" {
				hint = "; it needs " + l.needs
			}
			return fmt.Errorf("uv could not install it%s\n%s", hint,
				redact.Text(cmp.Or(strings.TrimSpace(string(output)), err.Error())))
		}
	}
	return os.WriteFile(filepath.Join(dir, builtMark), nil, 0o600)
}

// requirements lets an adapter's own pin replace one of the basics.
func (l *Library) requirements() []string {
	return append(slices.DeleteFunc(slices.Clone(basics), func(basic string) bool {
		name, _, _ := strings.Cut(basic, "==")
		return slices.ContainsFunc(l.dependencies, func(own string) bool {
			return strings.ToLower(packageName.FindString(own)) == name
		})
	}), l.dependencies...)
}

var packageName = regexp.MustCompile(`^[\w.-]+`)

// FindUV returns the path of uv.
func (p Pythons) FindUV() (string, error) {
	usual, _ := agent.FindInterpreter(p.usual)
	for _, candidate := range []string{"uv", filepath.Join(filepath.Dir(usual), "uv")} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", errors.New("--install needs uv, which is not on the PATH; get it with `pip install uv`")
}
