package session

import (
	"encoding/json"
	"fmt"

	"github.com/feedtune/feedtune/internal/base/redact"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/objectives/python"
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

// isThatOf goes by the masked command alone where a study has no digest, as one of several nodes in format 1.
func (c commandLine) isThatOf(study studies.Definition) bool {
	request, _ := RequestOf(&studies.Study{Definition: study}) // a Go program's study has no command
	stored := study.Settings[digestKey]
	return request.Shown != nil && redact.Fits(withoutPlaces(request.Shown), c.words) &&
		(stored == "" || stored == c.digest)
}

// keepMasks keeps a resumed study's command as it was stored, since masks depend on which paths exist. It refuses
// another behind the same masks.
func (o *Options) keepMasks(earlier *studies.Study, definition *studies.Definition) error {
	if !commandLineOf(o.Request.Command).isThatOf(earlier.Definition) {
		return fmt.Errorf("the study %q is of another command, or a masked value differs; repeat its command, or "+
			"choose another name", earlier.Name)
	}
	stored, _ := RequestOf(earlier) // it has a command
	record := o.Request.Record
	record.Shown = stored.Shown
	request, err := json.Marshal(record)
	definition.Target, definition.Settings[requestKey] = earlier.Target, string(request)
	return err
}
