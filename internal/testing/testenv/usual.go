//go:build !slow

package testenv

// All says that the slow tests run too.
const All = false
