package compare

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/feedtune/feedtune/internal/task/serve"
)

// The modes. All but Local, Remote and S3 can be combined.
const (
	Local  = "local"
	Remote = "remote"
	S3     = "s3"
	Filter = "filter"
	Ranks  = "ranks"
	Model  = "model"
)

// ModeNames lists the modes.
func ModeNames() []string { return []string{Local, Remote, S3, Filter, Ranks, Model} }

// parseModes returns each mode once, in the order of ModeNames.
func parseModes(words []string) ([]string, error) {
	for i, word := range words {
		if words[i] = strings.ToLower(strings.TrimSpace(word)); !slices.Contains(ModeNames(), words[i]) {
			return nil, fmt.Errorf("there is no mode %q; choose from %s", word, strings.Join(ModeNames(), ", "))
		}
	}
	return slices.DeleteFunc(ModeNames(), func(mode string) bool { return !slices.Contains(words, mode) }), nil
}

// Conditions are what every library runs under.
type Conditions struct {
	Modes   []string
	Link    serve.Options
	Bucket  string
	Classes []string
	Ranks   int
	Step    time.Duration
	// Cold drops a library's data from the page cache before each of its probes.
	Cold bool
	// Side is 0 for the dataset's usual one.
	Side int
}

// Complete adds the modes that the other fields imply, and checks them all.
func (c *Conditions) Complete() (err error) {
	isServed := c.Link != serve.Options{}
	for mode, implied := range map[string]bool{
		Remote: isServed, S3: c.Bucket != "", Filter: len(c.Classes) > 0, Ranks: c.Ranks > 1,
	} {
		if implied {
			c.Modes = append(c.Modes, mode)
		}
	}
	if c.Modes, err = parseModes(c.Modes); err != nil {
		return err
	}
	switch {
	case c.Has(Local) && (c.Has(Remote) || c.Has(S3)) || c.Has(S3) && isServed:
		return errors.New("the data is either local, remote or at s3; run one comparison for each")
	case c.Has(S3) &&
		(!strings.HasPrefix(c.Bucket, "s3://") || len(c.Bucket) == len("s3://") || strings.ContainsAny(c.Bucket, "?@")):
		return errors.New("the mode s3 copies the data to your store; name a place as --s3 s3://bucket/prefix")
	case c.Has(Model) && c.Step > 0:
		return errors.New("give either the mode model, for a real step, or --step")
	case c.Side < 0 || c.Side > 4096 || c.Ranks < 0 || c.Link.Concurrency < 0:
		return errors.New("--side takes 1 to 4096, and --ranks and --concurrency may not be negative")
	case c.Has(S3):
		c.Modes = slices.DeleteFunc(c.Modes, func(mode string) bool { return mode == Remote })
	case !c.Has(Remote) && !c.Has(Local):
		c.Modes = append([]string{Local}, c.Modes...)
	}
	if c.Has(Ranks) && c.Ranks == 0 {
		c.Ranks = 2
	}
	return nil
}

// Has reports whether a mode is on.
func (c Conditions) Has(mode string) bool { return slices.Contains(c.Modes, mode) }

// Lacked returns the modes that a library's adapter does not have.
func (c Conditions) Lacked(l *Library) []string {
	return slices.DeleteFunc(slices.Clone(c.Modes), func(mode string) bool { return slices.Contains(l.Modes, mode) })
}

func (c Conditions) String() string {
	words := slices.Clone(c.Modes)
	add := func(applies bool, format string, value any) {
		if applies {
			words = append(words, fmt.Sprintf(format, value))
		}
	}
	add(c.Link.Latency > 0, "%s of latency", c.Link.Latency)
	add(c.Link.BytesPerSecond > 0, "%s/s", humanize.Bytes(uint64(c.Link.BytesPerSecond)))
	add(c.Link.Concurrency > 0, "%d requests at once", c.Link.Concurrency)
	add(len(c.Classes) > 0, "the classes %s", strings.Join(c.Classes, " and "))
	add(c.Ranks > 1, "%d ranks", c.Ranks)
	add(c.Step > 0, "a step of %s", c.Step)
	add(c.Cold, "a %s page cache", "cold")
	return strings.Join(words, ", ")
}
