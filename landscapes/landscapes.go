// Package landscapes embeds the recordings that `feedtune bench` replays.
package landscapes

import "embed"

// Files holds one JSON file for each recording.
//
//go:embed *.json
var Files embed.FS
