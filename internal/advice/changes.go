package advice

import (
	"fmt"
	"slices"
	"strings"

	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

func (s *review) warnOfTrainingChanges(list *warningList) {
	var changes []string
	for _, knob := range s.Space {
		was, now := s.Defaults.Int(knob.Name), s.Best.Config.Int(knob.Name)
		traits := probe.TraitsOf(knob.Name)
		isReadBuffer := s.ReadBuffer && traits.Role == probe.RoleBuffer
		switch change := traits.Changes; {
		case change == probe.ChangesBatches && now != was:
			changes = append(changes, s.describeNewBatchSize(was, now))
		case change == probe.ChangesShuffle && now < was && !isReadBuffer:
			changes = append(changes,
				fmt.Sprintf("%s goes from %d down to %d; if it is a shuffle buffer, that changes what the "+
					"model learns", knob.Name, was, now))
		case change == probe.ChangesDraws && now > 1:
			changes = append(changes,
				fmt.Sprintf("with %s the samples and their order stay, but threads take random draws in any order, "+
					"so a seed no longer repeats random transforms", knob.Name))
		case knob.Name == probe.InOrder && s.Best.Config[knob.Name] == false && s.Defaults[knob.Name] != false:
			changes = append(changes,
				"with in_order=false each epoch has the same batches, in an order that differs from run to run")
		case change == probe.ChangesSamples && s.Best.Config[knob.Name] != s.Defaults[knob.Name]:
			changes = append(changes, fmt.Sprintf("%s goes from %v to %v, which changes the samples or their order",
				knob.Name, s.Defaults[knob.Name], s.Best.Config[knob.Name]))
		}
	}
	if was, now := s.Defaults.Int(probe.Workers), s.Best.Config.Int(probe.Workers); s.StateFixesWorkers && now != was {
		list.add(StateFixesWorkers, "this loader's saved state loads only with the worker count that saved it. "+
			"`feedtune run` leaves that count as it is; "+
			"if you set it yourself, older checkpoints need %d workers, and new ones %d", was, now)
	}
	if changes != nil {
		list.add(ChangesTraining, "%s", strings.Join(changes, ". Also, "))
	}
}

func (s *review) describeNewBatchSize(was, now int) string {
	var rival *probe.Summary
	bad := s.RuledOut()
	for _, trial := range s.Trials {
		if trial.Usable() && trial.Config.Int(probe.BatchSize) == was &&
			!slices.ContainsFunc(bad, func(t studies.Trial) bool { return t.Config.Same(trial.Config) }) {
			if summary := s.Summarize(trial.Config, ""); rival == nil || summary.Rate > rival.Rate {
				rival = summary
			}
		}
	}
	seen := fmt.Sprintf("Nothing that was tried at %d fits", was)
	if rival != nil {
		seen = fmt.Sprintf("The best seen at %d was %s, at about %.0f samples/s", was, rival.Config, rival.Rate)
	}
	return fmt.Sprintf("the batch size goes from %d to %d, which changes what the model learns. %s; --batch-size "+
		"%[1]d searches only there", was, now, seen)
}
