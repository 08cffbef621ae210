package export

import (
	"fmt"

	"github.com/pelletier/go-toml/v2"

	"github.com/feedtune/feedtune/internal/studies"
)

func asTOML(study *studies.Study, _ string) (Result, error) {
	return byKnob(study, func(knob string, value any) ([]byte, error) {
		if value == nil {
			return fmt.Appendf(nil, "# %q is None, which TOML cannot say\n", knob), nil
		}
		return toml.Marshal(map[string]any{knob: value})
	})
}
