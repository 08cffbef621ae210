package session

import (
	"encoding/json"
	"fmt"

	"github.com/feedtune/feedtune/internal/base/redact"
	"github.com/feedtune/feedtune/objectives/python"
	"github.com/feedtune/feedtune/tuner"
)

// digestKey is among the settings of a study whose command may be stored with masks.
const digestKey = "command_digest"

// A commandLine is a command as it was typed, to be compared with those of stored studies.
type commandLine struct {
	words []string
	// digest is "" where nothing can be masked.
	digest string
}

func commandLineOf(arguments []string) commandLine {
	c := commandLine{words: withoutPlaces(arguments)}
	if redact.MayHide(arguments) {
		c.digest = redact.Digest(c.words)
	}
	return c
}

// withoutPlaces leaves out what differs from node to node of one job.
func withoutPlaces(arguments []string) []string {
	if python.HasPeers(arguments) {
		return []string{python.WithoutPlaces(arguments)}
	}
	return arguments
}

// isThatOf takes a study from before there were digests by its masked command alone.
func (c commandLine) isThatOf(study tuner.Definition) bool {
	request, _ := RequestOf(&tuner.Study{Definition: study}) // a Go program's study has no command
	stored := study.Settings[digestKey]
	return request.Shown != nil && redact.Fits(withoutPlaces(request.Shown), c.words) && (stored == "" || stored == c.digest)
}

// keepMasks lets a resumed study keep its command as it was stored, and refuses another behind the same masks.
func (o *Options) keepMasks(earlier *tuner.Study, definition *tuner.Definition) error {
	if !commandLineOf(o.Request.Command).isThatOf(earlier.Definition) {
		return fmt.Errorf("the study %q is of another command, or a masked value differs; repeat its command, or choose another name", earlier.Name)
	}
	stored, _ := RequestOf(earlier) // it has a command
	record := o.Request.Record
	record.Shown = stored.Shown
	request, err := json.Marshal(record)
	definition.Target, definition.Settings[requestKey] = earlier.Target, string(request)
	return err
}
