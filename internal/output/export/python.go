package export

import (
	"cmp"

	"github.com/feedtune/feedtune/internal/studies"
)

func asPython(study *studies.Study, _ string) (Result, error) {
	settings, notes := loaderSettings(study, "DataLoader")
	text := header(study) + pythonDict("loader_settings", settings) +
		"# loader = DataLoader(dataset, **loader_settings)\n"
	return Result{Data: []byte(text), Notes: notes}, nil
}

func pythonDict(name string, settings []setting) string {
	text := name + " = dict(\n"
	for _, s := range settings {
		text += "    " + s.key + "=" + pythonOf(s.value) + ",\n"
	}
	return text + ")\n"
}

func pythonOf(value any) string {
	return cmp.Or(map[any]string{nil: "None", true: "True", false: "False"}[value], jsonOf(value))
}
