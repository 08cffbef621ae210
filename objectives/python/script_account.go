package python

import (
	"context"
	"encoding/json"
	"os"

	"github.com/feedtune/feedtune/objectives/python/internal/agent"
	"github.com/feedtune/feedtune/probe"
)

// An Account is what one rank of a script did besides training, during the trials.
type Account struct {
	// Samples, Batches and Epochs are the training's. EpochBatches is 0 if that is not known.
	Samples      int `json:"samples"`
	Batches      int `json:"batches"`
	Epochs       int `json:"epochs"`
	EpochBatches int `json:"epoch_batches"`
	// PausedSeconds is the time that no rate includes, that of the Loaders too.
	PausedSeconds float64  `json:"paused_seconds"`
	Loaders       []Passes `json:"loaders"`
}

// Passes describe a loader that is read between the training's batches, or that was built to be.
type Passes struct {
	Key   string `json:"key"`
	Where string `json:"where"`
	// Length is in batches, or 0.
	Length    int `json:"length"`
	BatchSize int `json:"batch_size"`
	// That many whole Passes delivered Samples in Seconds, and the last came after TrainingSamples.
	Passes          int     `json:"passes"`
	Samples         int     `json:"samples"`
	Seconds         float64 `json:"seconds"`
	TrainingSamples int     `json:"training_samples"`
	MostBatches     int     `json:"most_batches"`
	// StepSeconds is what the loop did with one batch, or 0 if it has had none.
	StepSeconds float64 `json:"step_seconds"`
	// IsRebuilt says that each pass has a new loader.
	IsRebuilt bool `json:"is_rebuilt"`
	// IsUnchanged says that the loop has left its dataset alone between two passes.
	IsUnchanged bool `json:"is_unchanged"`
}

// Account returns that of the start which has trained the longest.
func (s *Script) Account() Account { return s.launcher.readAccount() }

func (l *scriptLauncher) readAccount() Account {
	var latest Account
	text, _ := os.ReadFile(l.file("account")) // there is none before the second batch
	if json.Unmarshal(text, &latest) == nil && latest.Samples >= l.account.Samples {
		l.account = latest
	}
	return l.account
}

// TurnTo starts the script again, with its training loader as in the answer, and stops it once it has that other
// loader. From then on Found and the probes are about that loader's passes, with the request's Step for the loop's
// work.
func (s *Script) TurnTo(ctx context.Context, other Passes, training Answer) error {
	s.client.End(0)
	l := s.launcher
	l.found, l.aim = Found{}, agent.Aim{
		Key: other.Key, Side: &agent.Side{TrainingKey: training.Found.Key, TrainingConfig: training.Config},
	}
	l.aim.Side.IsUnchanged = other.IsUnchanged
	if other.Length == 0 || other.MostBatches < other.Length {
		l.aim.Side.Batches = other.MostBatches
	}
	s.client = l.newClient(Counting{})
	return probe.Redacted(s.client.Start(ctx))
}
