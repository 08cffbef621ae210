package export

import (
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

var transformersKeys = map[string]string{
	probe.Workers:           "dataloader_num_workers",
	probe.Prefetch:          "dataloader_prefetch_factor",
	probe.BatchSize:         "per_device_train_batch_size",
	probe.PersistentWorkers: "dataloader_persistent_workers",
	probe.PinMemory:         "dataloader_pin_memory",
	"drop_last":             "dataloader_drop_last",
}

func asTransformers(study *studies.Study, _ string) (Result, error) {
	settings, notes := settingsFor(study, "TrainingArguments", among(transformersKeys))
	arguments := probe.Config{}
	for _, s := range settings {
		arguments[s.key] = s.value
	}
	result, err := jsonObject(arguments)
	result.Notes = notes
	return result, err
}
