package view

import (
	"strconv"
	"time"

	"github.com/feedtune/feedtune/probe"
	"github.com/feedtune/feedtune/tuner"
)

// An Entry is one study in a list.
type Entry struct {
	Study         string         `json:"study"`
	Target        string         `json:"target"`
	Created       time.Time      `json:"created"`
	Finished      bool           `json:"finished"`
	TrialCount    int            `json:"trial_count"`
	Seconds       float64        `json:"seconds"`
	GainConfirmed bool           `json:"gain_confirmed"`
	Gain          *tuner.Gain    `json:"gain"`
	Best          *probe.Summary `json:"best"`
}

// EntryOf keeps what a list shows of a study.
func EntryOf(s *tuner.Study) Entry {
	return Entry{s.Name, s.Target, s.Created, s.Finished, len(s.Trials), s.Seconds, s.GainConfirmed, s.Gain, s.Best}
}

// List returns a table of studies.
func List(entries []Entry) string {
	if len(entries) == 0 {
		return "There are no studies yet. Start one with: feedtune tune\n"
	}
	rows := [][]string{{"study", "started", "trials", "samples/s", "gain", "target"}}
	for _, e := range entries {
		rate, gain := "-", "none"
		if e.Best != nil {
			rate = Rate(e.Best.Rate)
		}
		if !e.Finished {
			gain = "unfinished"
		} else if e.GainConfirmed {
			gain = times(e.Gain.Ratio)
		}
		rows = append(rows, []string{e.Study, e.Created.Local().Format("2006-01-02 15:04"), strconv.Itoa(e.TrialCount), rate, gain, e.Target})
	}
	return Table(rows)
}
