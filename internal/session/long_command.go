package session

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/feedtune/feedtune/internal/base/redact"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/task/target"
)

// A live plan travels in one variable and one argument, each of which Linux limits to 128 KiB. It holds
// the command twice, and escaping can make that 20 times as long. So a study keeps only the start of a longer one.
const mostCommandBytes = 4 << 10

// fingerprintKey is among the settings of such a study, and stands for its whole command.
const fingerprintKey = "command_fingerprint"

// wordsThatFit returns how many of a command's words are kept.
func wordsThatFit(words []string) int {
	size := 0
	for i, word := range words {
		if size += len(word) + 1; size > mostCommandBytes {
			return i
		}
	}
	return len(words)
}

// fingerprintOf returns "" for a command that is kept whole.
func fingerprintOf(arguments []string) string {
	if wordsThatFit(arguments) == len(arguments) {
		return ""
	}
	return redact.Digest(withoutPlaces(arguments))
}

// shortenCommand cuts a long command in the definition of a live study.
func shortenCommand(definition *studies.Definition, whole target.Request) {
	fingerprint, record := fingerprintOf(whole.Command), whole.Record
	if fingerprint == "" {
		return
	}
	kept := wordsThatFit(record.Shown)
	record.Shown = append(slices.Clone(record.Shown[:kept]), fmt.Sprintf("[and %d more]", len(record.Shown)-kept))
	request, _ := json.Marshal(record) // of plain values
	definition.Target = target.Request{Command: record.Shown}.Name()
	definition.Settings[requestKey], definition.Settings[fingerprintKey] = string(request), fingerprint
}

// A typedCommand is a commandLine that also knows the studies that keep only its start.
type typedCommand struct {
	commandLine
	fingerprint string
}

func typedCommandOf(arguments []string) typedCommand {
	return typedCommand{commandLineOf(arguments), fingerprintOf(arguments)}
}

func (c typedCommand) isThatOf(study studies.Definition) bool {
	if stored := study.Settings[fingerprintKey]; stored != "" {
		return stored == c.fingerprint
	}
	return c.commandLine.isThatOf(study)
}
