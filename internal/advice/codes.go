package advice

import "github.com/feedtune/feedtune/internal/host"

// The codes of a study's warnings, besides those of packages probe and equivalence.
// docs/reference/results.md explains each.
const (
	StateFixesWorkers = "state_fixes_workers"
	ChangesTraining   = "changes_training"
	ManyTensors       = "many_tensors"
	DatasetCaches     = "dataset_caches"
	RareStalls        = "rare_stalls"
	RequestLimit      = "request_limit"
	RequestsUnseen    = "requests_unseen"
	Unconfirmed       = "unconfirmed"
	Unsearched        = "unsearched"
	StepStarved       = "step_starved"
	SlowFactory       = "slow_factory"
	PageCache         = "page_cache"
	BaselineFailed    = "baseline_failed"
	OverLimit         = "over_limit"
	GPUNearlyFull     = "gpu_nearly_full"
	MachineBusy       = "machine_busy"
	SoakFailed        = "soak_failed"
	SoakShort         = "soak_short"
	RateFalling       = "rate_falling"
)

// Growing returns the code of the warning that the use of a resource rose throughout a soak.
func Growing(resource host.Resource) string { return string(resource) + "_growing" }
