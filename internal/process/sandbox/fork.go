package sandbox

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/feedtune/feedtune/internal/process/child"
)

// Fork is Command for a copy that a running Python makes of itself, and that then enters the protection.
// The copy gets the files first, and after them those that its entry names.
func (s *Sandbox) Fork(caller *os.File, files []*os.File, options child.Options) (*child.Process, error) {
	e := entry{Scratch: s.Dir, files: files}
	defer func() {
		for _, file := range e.files[len(files):] {
			_ = file.Close() // nothing was written
		}
	}()
	if err := s.prepare(&e); err != nil {
		return nil, fmt.Errorf("cannot prepare the protection: %w", err)
	}
	return child.Fork(caller, e, e.files, options)
}

// An entry tells a fork how to enter the protection.
type entry struct {
	Scratch     string   `json:"scratch"`
	Environment []string `json:"environment"`
	// Steps has "user" and "mnt" for a namespace to join, and "landlock" for rules to take on. Each has a file.
	Steps []string `json:"steps"`
	// Filter is a seccomp program whose listener goes to the supervisor, or empty.
	Filter []byte `json:"filter"`

	files []*os.File
}

func (e *entry) add(step string, file *os.File) {
	e.Steps, e.files = append(e.Steps, step), append(e.files[:len(e.files):len(e.files)], file)
}

func (s *Sandbox) prepare(e *entry) error {
	if s.Kind == None {
		return nil
	}
	if err := s.clear(); err != nil {
		return err
	}
	if s.Kind == Overlay {
		if err := s.survey(nil); err != nil {
			return err
		}
	}
	o := s.policy("")
	// The caller takes the copy's tensors through a socket, which an overlay would hide from it.
	e.Environment = append(s.environment(o, []string{"python"}), s.realTemporaryFolder())
	if s.hasNamespaces() {
		if err := s.addNamespaces(e); err != nil {
			return err
		}
	}
	if o.Supervised {
		e.Filter = filterOf(o)
	}
	if s.Kind == Landlock {
		ruleset, err := writeRules(o)
		if err != nil {
			return err
		}
		e.add(Landlock, ruleset)
	}
	return nil
}

// addNamespaces takes them from a helper. They last for as long as their files are open.
func (s *Sandbox) addNamespaces(e *entry) error {
	helper, err := s.command("", []string{"feedtune"}, nil)
	if err != nil {
		return err
	}
	input, err1 := helper.StdinPipe()
	output, err2 := helper.StdoutPipe()
	helper.Stderr = helper.Stdout
	if err := errors.Join(err1, err2, helper.Start()); err != nil {
		return err
	}
	said, err := io.ReadAll(output)
	for _, name := range []string{"user", "mnt"} {
		file, openErr := os.Open(fmt.Sprintf("/proc/%d/ns/%s", helper.Process.Pid, name))
		if err = errors.Join(err, openErr); openErr == nil {
			e.add(name, file)
		}
	}
	if errors.Join(input.Close(), helper.Wait()) != nil {
		return errors.New(string(said))
	}
	return err
}
