package view

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/probe"
)

// Cache gives the rates of the first epoch and of the later ones, if the cache's gain is confirmed.
func Cache(study *studies.Study) string {
	c := study.Cache
	if c == nil || c.Size == 0 {
		return ""
	}
	text := fmt.Sprintf("With %s, `feedtune run` caches the %s. The first epoch fills the cache, at %s samples/s. "+
		"Later epochs run at %s samples/s, which is %s the rate above (%s).\n",
		probe.Config{probe.CacheSize: c.Size}, oneLine(strings.Join(c.Kinds, " and ")), Rate(c.FirstRate),
		Rate(c.LaterRate), times(c.Gain.Ratio), gainInterval(c.Gain))
	if c.NeededBytes > c.LimitBytes {
		text += fmt.Sprintf("That size holds %.0f%% of the samples. All of them would take %s.\n",
			100*float64(c.LimitBytes)/float64(c.NeededBytes), humanize.IBytes(uint64(c.NeededBytes)))
	}
	return text
}
