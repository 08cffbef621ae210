package export

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/feedtune/feedtune/internal/base/shell"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/internal/task/target"
	"github.com/feedtune/feedtune/objectives/python"
	"github.com/feedtune/feedtune/probe"
)

// keywordTakers are the functions in which a library takes its loader's settings.
var keywordTakers = map[string]string{
	"transformers": "TrainingArguments", "timm": "create_loader", "ultralytics": "train()", "grain": "Grain's options",
	"keras": "the PyDataset's constructor", "nnunet": "the environment",
}

// WithoutRun says, in the words of a script's trainer, how to set what its answer changes. It is "" for any other
// target.
func WithoutRun(study *studies.Study) string {
	found := target.ScriptOf(study.Settings)
	if found == nil || study.IsWithheld() {
		return ""
	}
	trainer, config := found.Trainer, study.Best.Config
	taker, hasTaker := keywordTakers[trainer.Name]
	if _, place, _ := strings.Cut(found.Where, " at "); !hasTaker {
		taker = "the loader at " + strings.Fields(place + " ?")[0]
	}
	var flags, keywords, neither []string
	variables := probe.Config{}
	for _, knob := range study.ChangedKnobs() {
		keyword := trainer.Keywords[knob]
		value := overAllRanks(study, setting{knob, keyword, config[knob]})
		switch {
		case slices.Contains(study.Variables, knob):
			variables[knob] = value
		case trainer.Flags[knob] != "":
			flags = append(flags, shell.Quote(trainer.Flags[knob]+"="+jsonOf(value)))
		case keyword != "":
			keywords = append(keywords, keyword+"="+pythonOf(value))
		default:
			neither = append(neither, probe.Config{knob: value}.String())
		}
	}
	var ways []string
	if len(variables) > 0 {
		ways = append(ways, "put "+assignments(variables)+" before the command")
	}
	if flags != nil {
		ways = append(ways, "add "+strings.Join(flags, " ")+" to the command")
	}
	if keywords != nil {
		ways = append(ways, "give "+taker+" "+strings.Join(keywords, ", "))
	}
	if ways == nil {
		return ""
	}
	how := "To get the same without feedtune, " + strings.Join(ways, ", and ") + "."
	return strings.Join(slices.Insert(caveats(study, found, neither), 0, how), " ") + "\n"
}

// limitsOfRun names the changes that only an edit gives in full, since run applies what it can validate.
func limitsOfRun(study *studies.Study, found *python.Found) (notes []string) {
	hasWorkers := !study.Defaults.InProcess()
	var left []string
	for _, knob := range study.ChangedKnobs() {
		isStreams := found.Stream && knob == probe.Workers
		if knob == probe.PinMemory || hasWorkers && (isStreams || knob == probe.PersistentWorkers) {
			left = append(left, knob)
		} else if isStreams {
			notes = append(notes,
				"`feedtune run` gives a stream workers only from its second pass on, if each repeats the first.")
		}
	}
	if left != nil {
		notes = append(notes, fmt.Sprintf("Only this edit sets %s, which `feedtune run` cannot validate.",
			strings.Join(left, " and ")))
	}
	return notes
}

func caveats(study *studies.Study, found *python.Found, neither []string) (notes []string) {
	workers := study.Best.Config.Int(probe.Workers)
	if neither != nil {
		notes = append(notes, fmt.Sprintf("Only `feedtune run` can set %s.", strings.Join(neither, " and ")))
	}
	notes = append(notes, limitsOfRun(study, found)...)
	if study.Best.Config.InProcess() && !study.Defaults.InProcess() {
		notes = append(notes, "With 0 workers, leave out any prefetch and persistent workers.")
	}
	if found.Trainer.Name == "ultralytics" && (!found.HasGPU || workers > cmp.Or(study.Host.MachineCores, workers)) {
		notes = append(notes, "Ultralytics by itself takes no more workers than there are cores, and none on a CPU.")
	}
	return notes
}
