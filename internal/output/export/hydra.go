package export

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/feedtune/feedtune/internal/base/shell"
	"github.com/feedtune/feedtune/internal/studies"
)

// Hydra reads backslashes as escapes only before a quote, and "${" as an interpolation.
var (
	beforeQuote         = regexp.MustCompile(`(\\*)('|$)`)
	beforeInterpolation = regexp.MustCompile(`(\\*)\$\{`)
)

func asHydra(study *studies.Study, at string) (Result, error) {
	var overrides []string
	for _, s := range usersSettings(study) {
		value := jsonOf(s.value)
		if text, isText := s.value.(string); isText {
			text = beforeInterpolation.ReplaceAllString(text, `$1$1\$${`)
			value = "'" + strings.ReplaceAll(beforeQuote.ReplaceAllString(text, "$1$1$2"), "'", `\'`) + "'"
		}
		overrides = append(overrides, shell.Quote("++"+cmp.Or(at, "data")+"."+s.key+"="+value))
	}
	return Result{Data: []byte(strings.Join(overrides, " ") + "\n"), Notes: []string{
		"with ++, Hydra adds a key that is not there without a word; check the path (--at), or use --into",
	}}, nil
}
