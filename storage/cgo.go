//go:build cgo

package storage

// Available says whether this binary has SQLite.
const Available = true
