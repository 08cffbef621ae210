// Package version holds feedtune's one version number, which the wheel's build reads too.
package version

import (
	_ "embed"
	"strings"
)

// Key names it among a study's versions.
const Key = "feedtune"

//go:embed VERSION
var file string

// Number returns it.
func Number() string { return strings.TrimSpace(file) }
