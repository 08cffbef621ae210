package export

import (
	"cmp"
	"errors"
	"strings"

	"github.com/feedtune/feedtune/internal/studies"
)

func asMMEngine(study *studies.Study, at string) (Result, error) {
	if strings.Contains(at, ".") {
		return Result{}, errors.New("in an MMEngine config --at is one name, such as train_dataloader")
	}
	settings, notes := loaderSettings(study, "MMEngine's data loader")
	return Result{Data: []byte(header(study) + pythonDict(cmp.Or(at, "train_dataloader"), settings)), Notes: notes}, nil
}
