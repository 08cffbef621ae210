package export

import (
	"encoding/json"

	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/tuner"
)

func asJSON(study *tuner.Study, _ string) (Result, error) { return jsonObject(study.Best.Config) }

func jsonObject(config probe.Config) (Result, error) {
	data, err := json.MarshalIndent(config, "", "  ")
	return Result{Data: append(data, '\n')}, err
}
