// Package python holds feedtune's Python source, for the binary to carry. It is no API.
package python

import "embed"

// Boot imports the agent from a pipe, when it runs as `python -c`.
//
//go:embed boot.py
var Boot string

// Agent holds the package feedtune_agent, and the sitecustomize that loads it in a script.
// The patterns name files, since that of a folder would leave out each __init__.py.
//
//go:embed sitecustomize.py feedtune_agent/*.py feedtune_agent/*/*.py
var Agent embed.FS

// Compare holds the package feedtune_compare, with its pinned versions.
//
//go:embed feedtune_compare/constraints.txt feedtune_compare/*.py feedtune_compare/adapters/*.py
var Compare embed.FS
