package view

import (
	"fmt"

	"github.com/feedtune/feedtune/internal/studies"
)

// WholeJob says what the other loaders take and gain, and what is left of the gain over all the job's time.
func WholeJob(job *studies.WholeJob) (text string) {
	if job == nil {
		return ""
	}
	for _, other := range job.OtherLoaders {
		text += fmt.Sprintf("The job also reads %s, which takes %.0f%% of its time", oneLine(other.Where),
			100*other.Share)
		if other.Assumed {
			text += " if it is read once in each epoch"
		}
		if other.Config == nil {
			text += fmt.Sprintf(". It keeps its settings, since %s.\n", oneLine(other.Reason))
		} else {
			text += fmt.Sprintf(". With %s a pass takes %s in place of %s.\n", other.Config,
				duration(other.PassSeconds), duration(other.BaselinePassSeconds))
		}
	}
	const whole = "The whole job, with its validation and saving,"
	if job.Gain.Low == job.Gain.High {
		return text + fmt.Sprintf("%s runs at %s samples/s.\n", whole, Rate(job.Rate))
	}
	return text + fmt.Sprintf("%s goes from %s to %s samples/s: %s (%s).\n",
		whole, Rate(job.BaselineRate), Rate(job.Rate), times(job.Gain.Ratio), gainInterval(job.Gain))
}

// SlowestNode names it, in a job on several.
func SlowestNode(node *studies.SlowestNode) string {
	if node == nil {
		return ""
	}
	return fmt.Sprintf("The slowest node is %s. It waits for data %.0f%% of the time with the baseline, where the "+
		"next waits %.0f%%, and %.0f%% with the answer.\n",
		oneLine(node.Name), 100*node.WaitShare, 100*node.NextWaitShare, 100*node.AnswerWaitShare)
}
