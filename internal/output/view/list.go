package view

import (
	"strconv"

	"github.com/feedtune/feedtune/internal/studies"
)

// List returns a table of studies.
func List(entries []studies.Overview) string {
	if len(entries) == 0 {
		return "There are no studies yet. Start one with: feedtune tune\n"
	}
	rows := [][]string{{"study", "started", "trials", "samples/s", "gain", "target"}}
	for _, e := range entries {
		rate, gain := "-", "none"
		if e.Best != nil {
			rate = Rate(e.Best.Rate)
		}
		switch {
		case e.IsLive:
			gain = "live"
		case !e.Finished:
			gain = "unfinished"
		case e.GainConfirmed:
			gain = times(e.Gain.Ratio)
		}
		rows = append(rows, []string{
			e.Study, e.Created.Local().Format("2006-01-02 15:04"), strconv.Itoa(e.TrialCount), rate, gain, e.Target,
		})
	}
	return Table(rows)
}
