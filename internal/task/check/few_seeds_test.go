//go:build !slow

package check

const testedSeeds = 6
