//go:build linux && !amd64

package sandbox

var olderCalls []call
