package agent

import (
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/feedtune/feedtune/internal/host"
	"github.com/feedtune/feedtune/probe"
)

// version changes with any message. python/feedtune_agent/protocol.py is the other side.
const version = 6

// A Command is a line for an agent. Its op is added as it is written.
type Command interface{ op() string }

// Load has a factory's agent import Name from Source, and answer with Ready.
type Load struct {
	Source string `json:"source"`
	Name   string `json:"name"`
	// Rendezvous is the file through which several ranks find each other, or "".
	Rendezvous string `json:"rendezvous"`
	// AgentFolder holds the agent's files, for workers that are spawned.
	AgentFolder string `json:"agent_folder"`
}

// reading is what a trial and a survey have in common.
type reading struct {
	// Arguments are the factory's, or the knobs for a script's loader.
	Arguments probe.Config `json:"arguments"`
	// Workers and BatchSize are nil where they are no knobs. OwnWorkers is the user's count, if that is known.
	Workers         any    `json:"workers"`
	OwnWorkers      any    `json:"own_workers"`
	BatchSize       any    `json:"batch_size"`
	Seed            uint64 `json:"seed"`
	CountBy         string `json:"count_by"`
	SamplesPerBatch int    `json:"samples_per_batch"`
}

// run starts a trial. The agent answers with built, and then with batches until stop.
type run struct {
	reading
	Step time.Duration `json:"step_ns"`
	// Lockstep asks for a row for every batch, since those of the ranks are paired.
	Lockstep bool `json:"lockstep"`
	Audit    bool `json:"audit"`
	Cached   bool `json:"cached"`
	Supply   bool `json:"supply"`
	// Profile is the folder for the samples of the stacks, or "".
	Profile string `json:"profile"`
	// Compares asks for a comparison with the user's own settings, in stopped.
	Compares bool `json:"compares"`
	// Cache is nil for a trial without the cache.
	Cache *cacheTrial `json:"cache"`
	// TimesFiles asks whether the files are slow, in the symptoms.
	TimesFiles bool `json:"times_files"`
}

type cacheTrial struct {
	Options CacheOptions `json:"options"`
	IsLater bool         `json:"is_later"`
	Caches  bool         `json:"caches"`
}

// survey has each rank read its loader, write what came into Folder, and answer with surveyed.
type survey struct {
	reading
	Folder string `json:"folder"`
	Epoch  int    `json:"epoch"`
	// Seconds and MostSamples end the pass.
	Seconds     float64 `json:"seconds"`
	MostSamples int     `json:"most_samples"`
	// Indices reads the sampler alone. ResumeAfter saves the state after that many batches.
	Indices     bool `json:"indices"`
	ResumeAfter int  `json:"resume_after"`
	// Keep is the number of samples to save as files.
	Keep int `json:"keep"`
	// RankSeeds, if set, holds the seed of each rank's global generators. A factory's `seed` stays Seed.
	RankSeeds []uint64 `json:"rank_seeds"`
	// NoWorkers takes the workers from a loader that has no knob for them.
	NoWorkers bool `json:"no_workers"`
	// LoggedBatches, if set, are written down, or compared within the Tolerance with those in the folder Reference.
	LoggedBatches int     `json:"logged_batches"`
	Reference     string  `json:"reference"`
	Tolerance     float64 `json:"tolerance"`
}

// compare checks the settings of its reading against Own within Seconds, and is answered with compared.
type compare struct {
	reading
	Own     probe.Config `json:"own"`
	Seconds float64      `json:"seconds"`
}

// hold keeps the loop from taking batches, and is answered with held.
type hold struct{}

// Stop ends the trial once the agent has fetched After batches in all, and is answered with stopped.
type Stop struct {
	After int `json:"after"`
}

// Exit ends a factory's agent.
type Exit struct{}

func (Load) op() string    { return "load" }
func (run) op() string     { return "run" }
func (survey) op() string  { return "survey" }
func (compare) op() string { return "compare" }
func (hold) op() string    { return "hold" }
func (Stop) op() string    { return "stop" }
func (Exit) op() string    { return "exit" }

// encode returns a message as JSON, with its kind under a further key.
func encode(message any, key, kind string) ([]byte, error) {
	fields := map[string]json.RawMessage{key: json.RawMessage(`"` + kind + `"`)}
	text, err := json.Marshal(message)
	if err == nil {
		err = json.Unmarshal(text, &fields)
	}
	if err != nil {
		return nil, err
	}
	return json.Marshal(fields)
}

// Ready says that an agent can serve trials.
type Ready struct {
	Version  int               `json:"version"`
	Ranks    int               `json:"ranks"`
	Versions map[string]string `json:"versions"`
	// Target is a factory's signature, or what was found in a script.
	Target json.RawMessage `json:"target"`
}

// built describes a trial's loader, before its first batch.
type built struct {
	FactoryTime time.Duration `json:"factory_ns"`
	Facts       struct {
		Effective       probe.Config `json:"effective"`
		EpochSamples    int          `json:"epoch_samples"`
		RestartsWorkers bool         `json:"restarts_workers"`
		ForksWorkers    bool         `json:"forks_workers"`
		Opaque          bool         `json:"opaque"`
		Shards          int          `json:"shards"`
		Offers          []string     `json:"offers"`
	} `json:"facts"`
	// StepBatches is how many batches one optimizer step takes.
	StepBatches int `json:"step_batches"`
}

// payload is the size of the first batch.
type payload struct {
	SharedBytes  int64 `json:"shared_bytes"`
	PrivateBytes int64 `json:"private_bytes"`
	SharedParts  int64 `json:"shared_parts"`
}

// Each row of batches holds the fields of a probe.Batch, in their order.
type batches struct {
	Rows [][4]int64 `json:"rows"`
}

// paused says that the job is busy with something that is not measured.
type paused struct{}

type held struct {
	Fetched int `json:"fetched"`
}

type stopped struct {
	Cache      *probe.CacheUse   `json:"cache"`
	Comparison *probe.Comparison `json:"comparison"`
	Symptoms   probe.Symptoms    `json:"symptoms"`
	// Doubt says why the samples may have been miscounted, or is "".
	Doubt        string             `json:"doubt"`
	Fingerprints probe.Fingerprints `json:"fingerprints"`
	Versions     map[string]string  `json:"versions"`
	// GPUMemory is the peak of the trial's tensors, or zero where PyTorch has none on a GPU.
	GPUMemory host.Use `json:"gpu_memory"`
}

type surveyed struct{}

type compared struct {
	Comparison probe.Comparison `json:"comparison"`
}

type failed struct {
	Message string `json:"message"`
	Detail  string `json:"detail"`
	Remedy  string `json:"remedy"`
}

var events = map[string]func() any{
	"ready": newOf[Ready], "built": newOf[built], "payload": newOf[payload], "batches": newOf[batches],
	"paused": newOf[paused],
	"held":   newOf[held], "stopped": newOf[stopped], "surveyed": newOf[surveyed], "compared": newOf[compared],
	"failed": newOf[failed],
}

func newOf[T any]() any { return new(T) }

var errNoEvent = errors.New("something else")

// decode returns a pointer to the event on a line.
func decode(line []byte) (any, error) {
	var envelope struct{ Event string }
	if json.Unmarshal(line, &envelope) != nil || events[envelope.Event] == nil {
		return nil, errNoEvent
	}
	event := events[envelope.Event]()
	if json.Unmarshal(line, event) != nil {
		return nil, errNoEvent
	}
	impossible := func(row [4]int64) bool { return slices.Min(row[:]) < 0 || slices.Max(row[:]) > 1<<56 }
	if b, ok := event.(*batches); ok && slices.ContainsFunc(b.Rows, impossible) {
		return nil, errNoEvent
	}
	return event, nil
}

// A TuneHook tells the agent in a script, through its environment, to serve trials.
type TuneHook struct {
	// Dir holds feedtune's sockets and the agent's notes.
	Dir string `json:"dir"`
	Aim
	Unprotected bool `json:"unprotected"`
}

// An Aim says which loader to serve. It is the same on all nodes.
type Aim struct {
	// Loader is the user's choice, and Key that of a loader which is known already. Both may be "".
	Loader string `json:"loader"`
	Key    string `json:"key"`
	// Side is set for a loader beside the training, whose passes the agent then makes by itself.
	Side *Side `json:"side"`
	// Variables are added to the job's environment.
	Variables []string `json:"variables"`
}

// A Side has the training loader run with TrainingConfig until then. A pass ends after Batches, unless that is 0.
type Side struct {
	// IsUnchanged says that the loop was seen to leave this loader's dataset alone between two passes.
	IsUnchanged    bool         `json:"is_unchanged"`
	TrainingKey    string       `json:"training_key"`
	TrainingConfig probe.Config `json:"training_config"`
	Batches        int          `json:"batches"`
}

// A RunHook tells it to apply each answer's config to the loader that was found.
type RunHook struct {
	Answers any `json:"answers"`
	// Shared has the nodes of a job pass the answers to those that have none.
	Shared bool `json:"shared"`
	// Exact allows only the means that keep every random draw as in the plain job.
	Exact bool         `json:"exact"`
	Cache CacheOptions `json:"cache"`
}

// CacheOptions bound and place a job's cache.
type CacheOptions struct {
	// Bytes is 0 for no cache. It takes the memory if it may, and then the Folder or else a local disk.
	Bytes    int64  `json:"bytes"`
	Folder   string `json:"folder"`
	InMemory bool   `json:"in_memory"`
	// Job tells this job's cache from another's.
	Job string `json:"job"`
	// Fetcher is the command that starts it, and ReadAheadFiles the most that it may fetch at once.
	Fetcher        []string `json:"fetcher"`
	ReadAheadFiles int      `json:"read_ahead_files"`
}

// A LiveHook tells it to begin with the answers, and then to follow the tuner of its node.
type LiveHook struct {
	Answers any `json:"answers"`
	// Loader, if set, is the only one to tune.
	Loader string `json:"loader"`
	// Job tells this job's tuner from another's. Tuner is the command that starts one, with its listening socket as
	// descriptor 3.
	Job     string   `json:"job"`
	Tuner   []string `json:"tuner"`
	Watches bool     `json:"watches"`
	Logs    bool     `json:"logs"`
	// Exact is as in a RunHook.
	Exact bool         `json:"exact"`
	Cache CacheOptions `json:"cache"`
}

// A Hook is one of these three. Its mode is added as it is written.
type Hook interface{ mode() string }

func (TuneHook) mode() string { return "tune" }
func (RunHook) mode() string  { return "run" }
func (LiveHook) mode() string { return "live" }
