package session

import (
	"context"
	"time"

	"github.com/feedtune/feedtune/internal/base/redact"
	"github.com/feedtune/feedtune/internal/task/record"
	"github.com/feedtune/feedtune/objectives/replay"
)

// Record measures every configuration of a target for window, and returns the landscape file.
func Record(ctx context.Context, options Options, window time.Duration, about string,
	progress func(done, total int, point replay.Point),
) ([]byte, error) {
	definition, err := options.definition()
	if err != nil {
		return nil, err
	}
	opened, err := options.open(ctx)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	landscape, err := record.Landscape(ctx, opened, record.Options{
		Name:         options.Request.ShortName(),
		About:        redact.Text(about),
		Window:       window,
		Step:         options.Step,
		StartTimeout: options.StartTimeout,
		Seed:         definition.Seed,
		Progress:     progress,
	})
	if err != nil {
		return nil, err
	}
	return landscape.Encode()
}
