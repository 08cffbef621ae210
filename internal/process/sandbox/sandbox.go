// Package sandbox keeps a program's writes from reaching the user's files. It
// guards against accidents, such as a checkpoint of a probe's rubbish model, and
// not against a program that means to get out.
package sandbox

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/feedtune/feedtune/internal/process/child"
	"github.com/feedtune/feedtune/probe"
)

// The kinds of protection, the strongest first.
const (
	// Overlay has the kernel send writes to a scratch layer.
	Overlay = "overlay"
	// Landlock has the kernel refuse writes, after the guards in Python have redirected what they can.
	Landlock = "landlock"
	// Python is those guards alone.
	Python = "python"
	None   = "none"
)

// Kinds lists the kinds of protection.
func Kinds() []string { return []string{Overlay, Landlock, Python, None} }

// A Sandbox runs one program at a time. It must be closed.
type Sandbox struct {
	Kind string
	// The program may write to the Scratch's folder. Closing it discards all that was written.
	*child.Scratch

	allowed []string
	// uncovered says that the working folder can take no overlay, as when a container
	// has a volume inside it. The guards in Python then stand in front.
	uncovered bool
}

// New returns a sandbox of the given kind or, for "", the strongest that this
// machine gives. Writes under the allowed folders, and to known caches, are real.
func New(kind string, allowed []string) (*Sandbox, error) {
	s := &Sandbox{}
	for _, dir := range allowed {
		resolved, err := resolve(dir)
		if err == nil {
			_, err = os.Stat(resolved + "/") // a file is no folder
		}
		if err != nil {
			return nil, fmt.Errorf("--allow-write: %w; name a folder that exists", err)
		}
		s.allowed = append(s.allowed, resolved)
	}
	var err error
	if s.Scratch, err = child.NewScratch(); err != nil {
		return nil, err
	}
	s.allowCaches()
	for _, s.Kind = range Kinds() {
		if kind != "" && kind != s.Kind {
			continue
		}
		if err = s.check(); err == nil {
			return s, nil
		}
	}
	s.Close()
	return nil, fmt.Errorf("this machine cannot give the protection %q: %w; leave out --protection", kind, err)
}

func resolve(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

// within reports whether path is dir or lies under it.
func within(path, dir string) bool {
	return path == dir || strings.HasPrefix(path, strings.TrimSuffix(dir, "/")+"/")
}

func inductorCache() string {
	name := "unknown"
	if me, err := user.Current(); err == nil {
		name = me.Username
	}
	return cmp.Or(os.Getenv("TORCHINDUCTOR_CACHE_DIR"), filepath.Join(os.TempDir(), "torchinductor_"+name))
}

// allowCaches lets downloads and compiled kernels persist, which the real job then finds.
func (s *Sandbox) allowCaches() {
	home, _ := os.UserHomeDir()
	here, _ := resolve(".")
	cache := cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(home, ".cache"))
	for variable, usual := range map[string]string{
		"HF_HOME": filepath.Join(cache, "huggingface"), "HF_HUB_CACHE": "", "HF_DATASETS_CACHE": "",
		"TORCH_HOME": filepath.Join(cache, "torch"), "TORCH_EXTENSIONS_DIR": filepath.Join(cache, "torch_extensions"),
		"TORCHINDUCTOR_CACHE_DIR": inductorCache(), "TRITON_CACHE_DIR": filepath.Join(home, ".triton"),
		"CUDA_CACHE_PATH": filepath.Join(home, ".nv"),
	} {
		dir := cmp.Or(os.Getenv(variable), usual)
		if !filepath.IsAbs(dir) {
			continue
		}
		if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) && os.MkdirAll(dir, 0o750) == nil {
			s.AlsoRemove(dir)
		}
		// A cache that holds the working folder or the home folder holds more than a cache.
		if dir, err := resolve(dir); err == nil && !within(here, dir) && !within(home, dir) {
			s.allowed = append(s.allowed, dir)
		}
	}
}

// String says in one line what happens to the program's writes.
func (s *Sandbox) String() string {
	const except = ", except to known caches and --allow-write folders"
	return map[string]string{
		Overlay:  "a kernel overlay takes all writes to files and is then discarded" + except,
		Landlock: "Python's writes go to a scratch folder, and the kernel refuses all others" + except,
		Python:   "guards in Python only: its writes go to a scratch folder" + except + "; native code other than torch and safetensors can still write",
		None:     "none: the program's writes are real",
	}[s.Kind]
}

var refusedWrite = regexp.MustCompile(`.*(Read-only file system|Permission denied|Value too large for defined data type).*`)

// Explain gives a failure the remedy for a refused write, if its output shows one.
func (s *Sandbox) Explain(failure *probe.Failure) *probe.Failure {
	if lines := refusedWrite.FindAllString(failure.Detail, -1); lines != nil && s.Kind != None {
		failure.Remedy = "A write may have been refused to protect your files: " + strings.TrimSpace(lines[len(lines)-1]) +
			"\nIf it is safe for probes to write there, pass --allow-write DIR."
	}
	return failure
}

// A policy is what the helper process, and the guards in Python, are told.
type policy struct {
	Kind    string   `json:"kind"`
	Scratch string   `json:"scratch"`
	Allowed []string `json:"allowed"`
	// Program is "" when the helper is only to check that it can work.
	Program string `json:"program"`
}

const (
	helperVariable = "_FEEDTUNE_SANDBOX"
	guardVariable  = "_FEEDTUNE_GUARD"
	readOnlyHere   = "read-only"
)

// Command returns a command whose writes go to a new, empty layer. The last
// command's layer is discarded, so that nothing resumes from it.
func (s *Sandbox) Command(arguments, environment []string) (*exec.Cmd, error) {
	program, err := exec.LookPath(arguments[0])
	if err != nil {
		return nil, fmt.Errorf("%w; check the command, and that its environment is active", err)
	}
	return s.command(program, arguments, environment)
}

func (s *Sandbox) command(program string, arguments, environment []string) (*exec.Cmd, error) {
	scratch := filepath.Join(s.Dir, "s")
	if err := errors.Join(child.RemoveAll(scratch), os.MkdirAll(filepath.Join(scratch, "tmp"), 0o700)); err != nil {
		return nil, err
	}
	text, err := json.Marshal(policy{s.Kind, scratch, append(slices.Clone(s.allowed), s.Dir), program})
	cmd := &exec.Cmd{Path: program, Args: arguments, Env: append(os.Environ(), environment...)}
	if s.Kind == Landlock || s.Kind == Python || s.uncovered {
		// Sockets and native code need a temporary folder that is really there.
		cmd.Env = append(cmd.Env, guardVariable+"="+string(text), "TORCHINDUCTOR_CACHE_DIR="+inductorCache(), "TMPDIR="+s.shorten(filepath.Join(scratch, "tmp")))
	}
	if s.Kind == Overlay || s.Kind == Landlock {
		cmd.Env = append(cmd.Env, helperVariable+"="+string(text))
		err = errors.Join(err, throughHelper(cmd, s.Kind))
	}
	return cmd, err
}

// shorten returns a name for dir that leaves room for the workers' sockets, whose
// addresses end at 108 bytes. Without it they fail silently, and no batch arrives.
func (s *Sandbox) shorten(dir string) string {
	link := filepath.Join("/tmp", filepath.Base(s.Dir)+".tmp")
	if len(dir) > 64 && os.Symlink(dir, link) == nil {
		s.AlsoRemove(link)
	}
	if target, _ := os.Readlink(link); target == dir {
		return link
	}
	return dir
}

func (s *Sandbox) check() error {
	if s.Kind != Overlay && s.Kind != Landlock {
		return nil
	}
	cmd, err := s.command("", []string{"feedtune"}, nil)
	if err != nil {
		return err
	}
	output, err := cmd.CombinedOutput()
	if err != nil {
		return errors.New(cmp.Or(strings.TrimSpace(string(output)), err.Error()))
	}
	s.uncovered = string(output) == readOnlyHere
	return nil
}
