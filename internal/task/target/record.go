package target

// A Record is the part of a Request that is stored with a study, so that the study's name is enough
// to resume it. Records are compared as JSON text: keep the fields in order, and give a new one omitempty.
type Record struct {
	Factory string   `json:"factory,omitempty"`
	Data    []string `json:"data,omitempty"`
	Replay  string   `json:"replay,omitempty"`
	Shown   []string `json:"command,omitempty"`
	// Knobs holds the text of each knob's values.
	Knobs map[string]string `json:"knobs,omitempty"`
	// Set names the knobs whose one value holds for the baseline too.
	Set []string `json:"set,omitempty"`
	// A Workload generates DataSize bytes in DataDir.
	Workload string `json:"workload,omitempty"`
	DataDir  string `json:"data_dir,omitempty"`
	DataSize int64  `json:"data_size,omitempty"`

	Python          string `json:"python,omitempty"`
	CountBy         string `json:"count_by,omitempty"`
	SamplesPerBatch int    `json:"samples_per_batch,omitempty"`
	Ranks           int    `json:"ranks,omitempty"`
	// LeastWorkers keeps smaller counts out of a factory's space.
	LeastWorkers int `json:"least_workers,omitempty"`
	// These are for a command.
	Loader     string   `json:"loader,omitempty"`
	AllowWrite []string `json:"allow_write,omitempty"`
	RateRegex  string   `json:"rate_regex,omitempty"`
	Samples    int      `json:"samples,omitempty"`
	Lines      bool     `json:"lines,omitempty"`
	// Cold lists the files and folders to drop from the page cache before each probe.
	Cold []string `json:"cold,omitempty"`
	// Variables names the knobs that are environment variables.
	Variables []string `json:"variables,omitempty"`
	// Attached says that the Factory is an object in a Python program that has called feedtune, and only a name for
	// people.
	Attached bool `json:"attached,omitempty"`
	// RequesterPays agrees to the charges of a bucket that passes them on.
	RequesterPays bool `json:"requester_pays,omitempty"`
	// CacheSize, if set, bounds a script's cache.
	CacheSize *int64 `json:"cache_size,omitempty"`
}
