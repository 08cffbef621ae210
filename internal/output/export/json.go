package export

import (
	"encoding/json"

	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

func asJSON(study *studies.Study, _ string) (Result, error) { return jsonObject(study.Best.Config) }

func jsonObject(config probe.Config) (Result, error) {
	data, err := json.MarshalIndent(config, "", "  ")
	return Result{Data: append(data, '\n')}, err
}
