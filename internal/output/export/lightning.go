package export

import (
	"cmp"
	"strings"

	"github.com/feedtune/feedtune/internal/studies"
)

func asLightning(study *studies.Study, at string) (Result, error) {
	text, indent := header(study), ""
	for part := range strings.SplitSeq(cmp.Or(at, "data"), ".") {
		text, indent = text+indent+part+":\n", indent+"  "
	}
	for _, s := range usersSettings(study) {
		text += indent + s.key + ": " + jsonOf(s.value) + "\n"
	}
	return Result{Data: []byte(text), Notes: []string{
		"the keys must be parameters of your DataModule; with a class_path, give --at data.init_args",
	}}, nil
}
