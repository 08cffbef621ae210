package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
)

// A span is a flag that takes a length of time, which cannot be negative.
type span time.Duration

func (s *span) Set(text string) error {
	d, err := time.ParseDuration(strings.ToLower(strings.ReplaceAll(text, " ", "")))
	if err != nil || d < 0 {
		return errors.New("give a length of time with its unit, such as 30ms, 45s or 2m")
	}
	*s = span(d)
	return nil
}

func (s *span) String() string {
	if *s == 0 {
		return ""
	}
	return time.Duration(*s).String()
}

func (*span) Type() string { return "TIME" }

// A budget is a span that cannot be 0 either.
type budget struct{ *span }

func budgetOf(d *time.Duration) budget { return budget{(*span)(d)} }

func (b budget) Set(text string) error {
	if err := b.span.Set(text); err != nil || *b.span > 0 {
		return err
	}
	return errors.New("give a time above 0, such as 45s or 2m")
}

// A choice is a flag that takes one of a few words.
type choice struct {
	value *string
	words []string
}

func addChoice(cmd *cobra.Command, value *string, name, usage string, words ...string) {
	cmd.Flags().Var(choice{value, words}, name, usage+": "+strings.Join(words, ", "))
	cobra.CheckErr(
		cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)))
}

func (c choice) Set(text string) error {
	if *c.value = strings.ToLower(text); !slices.Contains(c.words, *c.value) {
		return fmt.Errorf("choose from %s", strings.Join(c.words, ", "))
	}
	return nil
}

func (c choice) String() string { return *c.value }

func (choice) Type() string { return "WORD" }

// A size is a flag that takes a number of bytes.
type size int64

func (s *size) Set(text string) error {
	bytes, err := humanize.ParseBytes(strings.TrimSuffix(strings.TrimSpace(text), "/s"))
	if err != nil || bytes < 1024 || bytes > math.MaxInt64 {
		return errors.New("give a size with its unit, such as 512MiB or 16GB")
	}
	*s = size(bytes)
	return nil
}

func (s *size) String() string {
	if *s == 0 {
		return ""
	}
	return humanize.IBytes(uint64(*s))
}

func (*size) Type() string { return "SIZE" }

// bound is a size that may be 0. Without the flag it is the largest number.
type bound int64

func (b *bound) Set(text string) error {
	if bytes, err := humanize.ParseBytes(strings.TrimSpace(text)); err == nil && bytes == 0 {
		*b = 0
		return nil
	}
	return (*size)(b).Set(text)
}

func (b *bound) String() string {
	if *b == math.MaxInt64 {
		return ""
	}
	return humanize.IBytes(uint64(*b))
}

func (*bound) Type() string { return "SIZE" }

// folder is a flag whose path still holds after the job has changed its working folder.
type folder string

func (f *folder) Set(text string) error {
	path, err := filepath.Abs(text)
	if info, statErr := os.Stat(path); err != nil || statErr != nil || !info.IsDir() {
		return errors.New("give a folder that exists")
	}
	*f = folder(path)
	return nil
}

func (f *folder) String() string { return string(*f) }

func (*folder) Type() string { return "DIR" }

// cores is a flag that takes a number of cores, which need not be whole.
type cores float64

func (c *cores) Set(text string) error {
	n, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || !(n > 0 && n < 1e6) {
		return errors.New("give a number of cores above 0, such as 4 or 1.5")
	}
	*c = cores(n)
	return nil
}

func (c *cores) String() string {
	if *c == 0 {
		return ""
	}
	return fmt.Sprint(float64(*c))
}

func (*cores) Type() string { return "N" }
