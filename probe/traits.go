package probe

import (
	"fmt"
	"slices"

	"github.com/feedtune/feedtune/internal/host"
)

// Traits are all that feedtune knows of a knob. The zero value is an opaque knob.
type Traits struct {
	Name string
	Role Role

	// A knob with a Max takes whole numbers from Min to Max, and a Switch takes true and false.
	Min, Max int
	Switch   bool
	// Geometric says that a range is searched in ratios however short it is, and Bytes that values are shown as sizes.
	Geometric, Bytes bool
	// Around returns the counts to search beside the present one, when the user gives none.
	Around func(present int, machine host.Info) []int
	// Searched says when a script's study takes the knob in without being asked.
	Searched Occasion

	Changes Change
	// Cost, if set, is the CPU and memory that a count holds, on a log scale.
	Cost func(count int) float64

	// NeedsWorkers says that the knob does nothing with 0 workers, where PyTorch accepts only Unset.
	NeedsWorkers bool
	Unset        any
	// Argument is DataLoader's name for the knob, or "". Default is its value there, if that is a count.
	Argument string
	Default  any
	// CommonName says that other code uses the name for its own ends, so that
	// NeedsWorkers holds only where the value is known to go to a DataLoader.
	CommonName bool
	// Extra is nil for most knobs.
	Extra *Extra
}

// A Role is a knob's part in the model of a loader, from which the search starts. One knob has each.
type Role int

// The roles.
const (
	RoleOpaque Role = iota
	RoleParallelism
	RoleQueueDepth
	RoleBatch
	RoleBuffer
)

// A Change is what a knob does to the training.
type Change int

// The changes.
const (
	ChangesNothing Change = iota
	// ChangesBatches is for a knob that groups the samples differently.
	ChangesBatches
	// ChangesShuffle is for a knob that may weaken the shuffle when it is lowered.
	ChangesShuffle
	// ChangesSamples is for a knob that decides which samples come, or in what order.
	ChangesSamples
	// ChangesDraws is for a knob under which random draws differ from run to run.
	ChangesDraws
)

// An Occasion is when a knob is worth searching.
type Occasion int

// The occasions.
const (
	OnRequest Occasion = iota
	Always
	WithGPU
	WithShortEpochs
	// WhenDiagnosed is for an extra knob, in a factory's study too.
	WhenDiagnosed
)

// IsTransport reports whether the knob is known to change only how the batches get to the loop. Such a
// knob takes no GPU memory, and the check of the same training covers it.
func (t Traits) IsTransport() bool {
	return t.Changes == ChangesNothing && (t.Argument != "" || t.Searched != OnRequest)
}

// IsCount reports whether the knob takes whole numbers only.
func (t Traits) IsCount() bool { return t.Max > 0 }

// Check returns why a count cannot have a value, or nil.
func (t Traits) Check(value any) error {
	if n, whole := value.(int); t.IsCount() && (!whole || n < t.Min || n > t.Max) {
		return fmt.Errorf("%s is not a whole number from %d to %d", FormatValue("", value), t.Min, t.Max)
	}
	return nil
}

// everyStep is the longest range of which every whole number is searched.
const everyStep = 64

// Between returns the values to search of a range.
func (t Traits) Between(low, high int) (values []int) {
	if t.Geometric || high-low > everyStep {
		return ladder(low, high)
	}
	for n := low; n <= high; n++ {
		values = append(values, n)
	}
	return values
}

// ladder returns both ends, and between them 0, 1, 2, 3, 4, 6, 8, 12, 16 and so on.
func ladder(low, high int) []int {
	rungs := []int{0}
	for power := 1; power < high; power *= 2 {
		rungs = append(rungs, power, power+power/2)
	}
	rungs = slices.DeleteFunc(rungs, func(n int) bool { return n <= low || n >= high })
	return slices.Compact(slices.Concat([]int{low}, rungs, []int{high}))
}
