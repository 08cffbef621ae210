// Package sandbox keeps a program's writes from reaching the user's files. It
// guards against accidents, such as a checkpoint of a probe's rubbish model, and
// not against a program that means to get out.
package sandbox

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/feedtune/feedtune/internal/process/child"
	"github.com/feedtune/feedtune/internal/process/pythonhook"
)

// The kinds of protection, the strongest first.
const (
	// Overlay has the kernel send writes to a scratch layer.
	Overlay = "overlay"
	// Landlock has the kernel refuse writes, after the guards in Python have redirected what they can.
	Landlock = "landlock"
	// Python is those guards without Landlock. Seccomp refuses the other writes, where the kernel has it.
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

	allowed      []string
	allowedURLs  []string
	closedCaches []cache
	// hook holds the variables that load the agent in every Python.
	hook []string
	// sharedMemory lies in /dev/shm and holds the layer over it, which so has the real one's speed and room.
	sharedMemory *child.Scratch
	tasks        taskLayer
	// supervisor is nil under Overlay, and where the kernel cannot report system calls.
	supervisor *supervisor
	// uncovered says that the overlay cannot take all writes: the working folder has a volume inside
	// it, or files belong to another group. The guards in Python then take the rest.
	uncovered bool
	surveyed  bool
}

// New returns a sandbox of the given kind or, for "", the strongest that this
// machine gives. Writes under the allowed folders and URLs, and to known caches, are real.
func New(kind string, allowed []string) (*Sandbox, error) {
	s := &Sandbox{}
	for _, dir := range allowed {
		if strings.HasPrefix(dir, "http://") || strings.HasPrefix(dir, "https://") {
			s.allowedURLs = append(s.allowedURLs, dir)
			continue
		}
		resolved, err := resolve(dir)
		if err == nil {
			_, err = os.Stat(resolved + "/") // a file is no folder
		}
		if err != nil {
			return nil, fmt.Errorf("--allow-write: %w; name a folder that exists, or an http(s) URL", err)
		}
		s.allowed = append(s.allowed, resolved)
	}
	var err error
	if s.Scratch, err = child.NewScratch(); err != nil {
		return nil, err
	}
	if kind == None {
		s.Kind = None
		return s, nil
	}
	s.allowCaches()
	if err := errors.Join(s.makeStandIns(), s.unpackHook()); err != nil {
		s.Close()
		return nil, fmt.Errorf("cannot prepare the protection: %w; set TMPDIR to a folder that has room", err)
	}
	kinds := Kinds()
	if needsLockedMemory() {
		kinds[0], kinds[1] = Landlock, Overlay
	}
	for _, s.Kind = range kinds {
		if kind != "" && kind != s.Kind {
			continue
		}
		if err = s.check(); err == nil {
			s.supervise()
			s.tasks.launch = launchName()
			return s, nil
		}
	}
	s.Close()
	return nil, fmt.Errorf("this machine cannot give the protection %q: %w; leave out --protection", kind, err)
}

// Close discards all that was written.
func (s *Sandbox) Close() {
	if s.supervisor != nil {
		s.supervisor.close()
	}
	s.tasks.release()
	s.uncoverSharedMemory()
	s.Scratch.Close()
}

func (s *Sandbox) supervise() {
	if s.Kind == Overlay {
		return
	}
	var err error
	if s.supervisor, err = startSupervisor(s.policy("")); err == nil && s.try() != nil {
		s.supervisor.close()
		s.supervisor = nil
	}
}

func (s *Sandbox) uncoverSharedMemory() {
	if s.sharedMemory != nil {
		s.sharedMemory.Close()
		s.sharedMemory = nil
	}
}

func (s *Sandbox) unpackHook() (err error) {
	if s.hook, err = pythonhook.Environment(); err != nil {
		s.hook, err = pythonhook.EnvironmentIn(s.Dir)
	}
	return err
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

// A policy is what the helper process, and the agent in Python, are told.
type policy struct {
	Kind string `json:"kind"`
	// Dir is the sandbox's folder, and Scratch is the layer in it.
	Dir     string   `json:"dir"`
	Scratch string   `json:"scratch"`
	Allowed []string `json:"allowed"`
	// Requests to these may change something.
	AllowedURLs []string `json:"allowed_urls"`
	// SharedMemory holds the layer over /dev/shm, or is "".
	SharedMemory string `json:"shared_memory"`
	// TaskMemory is the /dev/shm of all the node's tasks, or "".
	TaskMemory string `json:"task_memory"`
	// Supervised has seccomp report the calls that change a file.
	Supervised bool `json:"supervised"`
	// Guarded turns the guards in Python on.
	Guarded bool `json:"guarded"`
	// Joins is a process whose overlay the agent must enter, or 0.
	Joins int `json:"joins"`
	// Owner is feedtune's process.
	Owner int `json:"owner"`
	// Program is "" when the helper is only to set the protection up, and to end with its input.
	Program string `json:"program"`
}

func (o policy) String() string {
	text, _ := json.Marshal(o) // of plain values
	return string(text)
}

const (
	helperVariable  = "_FEEDTUNE_SANDBOX"
	agentVariable   = "_FEEDTUNE_PROTECTION"
	readOnlyHere    = "read-only"
	sharedMemoryDir = "/dev/shm"
	// beganFile is as old as the layer.
	beganFile = "began"
)

// Command returns a command whose writes go to a new, empty layer. The last
// command's layer is discarded, so that nothing resumes from it.
func (s *Sandbox) Command(arguments, environment []string) (*exec.Cmd, error) {
	if err := s.CheckLaunch(arguments); err != nil {
		return nil, err
	}
	if err := s.clear(); err != nil {
		return nil, err
	}
	if s.sharedMemory != nil && s.tasks.launch != "" {
		if err := s.tasks.renew(s.Scratch); err != nil {
			return nil, err
		}
	}
	return s.Beside(0, arguments, environment)
}

// Beside returns a Python command that shares the layer of the last one, which runs as that process.
func (s *Sandbox) Beside(first int, arguments, environment []string) (*exec.Cmd, error) {
	arguments, variables := pythonhook.Inline(arguments, slices.Concat(environment, s.hook))
	environment = slices.Concat(environment, variables)
	program, err := exec.LookPath(arguments[0])
	if err != nil {
		return nil, fmt.Errorf("%w; check the command, and that its environment is active", err)
	}
	if s.Kind == Overlay && first != 0 { // Go has threads, and so cannot join a namespace itself
		o := s.policy(program)
		o.Joins = first
		environment = slices.Concat(os.Environ(), environment, s.environment(o, arguments))
		return &exec.Cmd{Path: program, Args: arguments, Env: environment}, nil
	}
	if s.Kind == Overlay {
		if err := s.survey(arguments[1:]); err != nil {
			return nil, err
		}
	}
	return s.command(program, arguments, environment)
}

// survey prepares for the folders near those arguments that an overlay cannot take by itself.
func (s *Sandbox) survey(arguments []string) error {
	wakeAutomounts(arguments)
	if s.surveyed {
		return nil
	}
	paths, found := surveyForeign(arguments)
	s.surveyed, s.uncovered = true, s.uncovered || found
	return os.WriteFile(filepath.Join(s.Dir, foreignFile), []byte(strings.Join(paths, "\x00")), 0o600)
}

func (s *Sandbox) layer() string { return filepath.Join(s.Dir, "s") }

func (s *Sandbox) clear() error {
	err := errors.Join(child.RemoveAll(s.layer()), os.MkdirAll(filepath.Join(s.layer(), "tmp"), 0o700),
		os.RemoveAll(filepath.Join(s.Dir, stoppedFile)), os.WriteFile(filepath.Join(s.layer(), beganFile), nil, 0o600))
	if s.sharedMemory != nil {
		layers := filepath.Join(s.sharedMemory.Dir, "s")
		err = errors.Join(err, child.RemoveAll(layers), os.Mkdir(layers, 0o700))
	}
	return err
}

func (s *Sandbox) command(program string, arguments, environment []string) (*exec.Cmd, error) {
	cmd := &exec.Cmd{Path: program, Args: arguments, Env: append(os.Environ(), environment...)}
	if s.Kind == None {
		cmd.Env = append(cmd.Env, "PATH="+pythonhook.Path(arguments, environment))
		return cmd, nil
	}
	o := s.policy(program)
	cmd.Env = append(cmd.Env, s.environment(o, arguments)...)
	if s.Kind == Python && !o.Supervised {
		return cmd, nil
	}
	cmd.Env = append(cmd.Env, helperVariable+"="+o.String())
	return cmd, throughHelper(cmd, s.hasNamespaces())
}

func (s *Sandbox) hasNamespaces() bool { return s.Kind == Overlay || s.sharedMemory != nil }

func (s *Sandbox) policy(program string) policy {
	o := policy{
		Kind: s.Kind, Dir: s.Dir, Scratch: s.layer(), Allowed: append(slices.Clone(s.allowed), s.Dir),
		Guarded: s.Kind != Overlay || s.uncovered, Owner: os.Getpid(), Program: program, AllowedURLs: s.allowedURLs,
		TaskMemory: s.tasks.dir, Supervised: s.supervisor != nil,
	}
	if s.sharedMemory != nil {
		o.SharedMemory = filepath.Join(s.sharedMemory.Dir, "s")
	}
	return o
}

func (s *Sandbox) environment(o policy, arguments []string) []string {
	environment := append(slices.Clone(s.hook), agentVariable+"="+o.String(),
		"PATH="+filepath.Join(s.Dir, standInsFolder)+":"+pythonhook.Path(arguments, s.hook))
	if o.Guarded {
		environment = append(append(environment, s.realTemporaryFolder()), s.cacheEnvironment()...)
	}
	return environment
}

// realTemporaryFolder returns a variable for sockets and native code, which need a folder that is really there.
func (s *Sandbox) realTemporaryFolder() string {
	return "TMPDIR=" + s.shorten(filepath.Join(s.layer(), "tmp"))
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
	if s.Kind == Python {
		return nil
	}
	var err error
	mayHaveNamespaces := s.Kind == Overlay || !needsLockedMemory()
	if unix.Access(sharedMemoryDir, unix.W_OK) == nil && !s.isAllowed(sharedMemoryDir) && mayHaveNamespaces {
		s.sharedMemory, err = child.NewScratchIn(sharedMemoryDir)
	}
	if err == nil {
		err = s.try()
	}
	if err == nil {
		return nil
	}
	s.uncoverSharedMemory()
	if s.Kind == Landlock { // it needs namespaces only for /dev/shm
		return s.try()
	}
	return err
}

func (s *Sandbox) try() error {
	if err := s.clear(); err != nil {
		return err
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
