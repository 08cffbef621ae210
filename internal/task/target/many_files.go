package target

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/feedtune/feedtune/internal/host"
)

// counting returns a function that says how many files have been dealt with, once that takes a while.
func counting(say func(string), doing string) func(files int) {
	const first, every = time.Second, 3 * time.Second
	due := time.Now().Add(first)
	return func(files int) {
		if time.Now().After(due) {
			say(fmt.Sprintf("%s: %s files so far", doing, humanize.Comma(int64(files))))
			due = time.Now().Add(every)
		}
	}
}

// An eviction is what --cold asks for.
type eviction struct {
	paths []string
	say   func(string)
}

func (r Request) eviction() eviction { return eviction{r.Cold, r.Say} }

func (e eviction) run(ctx context.Context) error {
	return host.EvictContext(ctx, counting(e.say, "Emptying the page cache for --cold"), e.paths...)
}
