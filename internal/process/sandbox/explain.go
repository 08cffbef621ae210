package sandbox

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/feedtune/feedtune/internal/base/redact"
	"github.com/feedtune/feedtune/probe"
)

// String says in one line what happens to the program's writes.
func (s *Sandbox) String() string {
	const except = ", except to known caches and --allow-write folders"
	line := map[string]string{
		Overlay:  "a kernel overlay takes all writes to files and is then discarded" + except,
		Landlock: "Python's writes go to a scratch folder, and the kernel refuses all others" + except,
		Python:   "Python's writes go to a scratch folder, and seccomp refuses all others" + except,
		None:     "none: the program's writes are real",
	}[s.Kind]
	if s.Kind == Python && s.supervisor == nil {
		line = "guards in Python only: its writes go to a scratch folder" + except +
			"; native code that they do not know can still write"
	}
	if s.Kind == Landlock && s.sharedMemory == nil && s.supervisor == nil && !s.isAllowed(sharedMemoryDir) {
		line += "; in /dev/shm, only Python's are kept from your files"
	}
	var closed []string
	for _, c := range s.closedCaches {
		if !slices.Contains(closed, c.place()) {
			closed = append(closed, c.place())
		}
	}
	if closed != nil {
		line += ". Protected too, though named as a cache: " + strings.Join(closed, ", ") +
			" (--allow-write keeps what is added there)"
	}
	return line
}

var (
	refusedWrite = regexp.MustCompile(`.*(Read-only file system|Permission denied).*`)
	beyondKernel = regexp.MustCompile(`.*(Value too large for defined data type|Invalid cross-device link).*`)
	notMounted   = regexp.MustCompile(`.*Too many levels of symbolic links.*`)
	missingFile  = regexp.MustCompile(`.*(No such file or directory|does not exist).*`)
)

// Explain gives a failure its remedy, if the protection may have caused it.
func (s *Sandbox) Explain(failure *probe.Failure) *probe.Failure {
	last := func(pattern *regexp.Regexp) string {
		lines := append([]string{""}, pattern.FindAllString(failure.Detail, -1)...)
		return strings.TrimSpace(lines[len(lines)-1])
	}
	const allow = "If it is safe for probes to write there, pass --allow-write DIR."
	_, unused := os.Stat(filepath.Join(s.layer(), "upper"))
	unsent, _ := os.ReadFile(filepath.Join(s.layer(), "requests", "latest")) // the agent writes it with the first
	switch stopped := s.Stopped(); {
	case s.Kind == None:
	case stopped != nil:
		failure.Message, failure.Remedy = stopped.Error(), ""
	case s.Kind == Overlay && last(beyondKernel) != "":
		failure.Remedy = "The overlay that protects your files cannot change those of another owner or group, nor " +
			"rename an older folder: " +
			last(beyondKernel) + "\nFor a Python program, try --protection landlock. " + allow
	case s.Kind == Overlay && last(notMounted) != "":
		failure.Remedy = "The overlay that protects your files cannot reach a folder that is mounted on first use: " +
			last(notMounted) +
			"\nList that folder with ls and try again, or pass --protection landlock."
	case last(refusedWrite) == "" && len(unsent) > 0:
		failure.Remedy = "A probe must change nothing over the network, so feedtune answered " +
			redact.Text(string(unsent)) +
			" itself. If that request only reads, pass --allow-write URL. Otherwise: " + failure.Remedy
	case last(refusedWrite) != "":
		failure.Remedy = "A write may have been refused to protect your files: " + last(refusedWrite) + "\n" + allow
	case unused == nil && last(missingFile) != "":
		failure.Remedy = "Under the protection " + s.Kind +
			", what Python has written is hidden from other programs and most native code: " +
			last(missingFile) + "\n" + allow + " Otherwise: " + failure.Remedy
	}
	return failure
}
