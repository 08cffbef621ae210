package main

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/feedtune/feedtune/internal/testing/testenv"
)

// -update writes the page.
func TestGoldenReferenceOfCommands(t *testing.T) {
	root, page := newRoot(), &strings.Builder{}
	page.WriteString("# Commands\n\n")
	page.WriteString("This page is generated from `feedtune --help`. Every command takes these flags:\n\n")
	describeAll(page, root.PersistentFlags(), nil)
	tune, _, _ := root.Find([]string{"tune"})
	for _, command := range root.Commands() {
		if command.Hidden {
			continue
		}
		fmt.Fprintf(page, "## %s\n\n```text\nfeedtune %s\n```\n\n%s.\n\n", command.Name(), command.Use, command.Short)
		if name := command.Name(); name == "probe" || name == "check" || name == "record" {
			describeAll(page, command.LocalFlags(), tune)
		} else {
			describeAll(page, command.LocalFlags(), nil)
		}
	}
	testenv.Golden(t, testenv.Path("docs/reference/commands.md"), strings.TrimSpace(page.String())+"\n")
}

// describeAll only names the flags that another command has too.
func describeAll(page *strings.Builder, flags *pflag.FlagSet, other *cobra.Command) {
	var rows, shared []string
	flags.VisitAll(func(flag *pflag.Flag) {
		value, usage := pflag.UnquoteUsage(flag)
		name := strings.TrimSpace("--" + flag.Name + " " + value)
		switch {
		case flag.Hidden:
		case other != nil && flag.Name != "budget" && other.Flags().Lookup(flag.Name) != nil:
			shared = append(shared, "`--"+flag.Name+"`")
		default:
			if regexp.MustCompile(`^[^0f\[]|^\[.+]`).MatchString(flag.DefValue) && !strings.Contains(usage, "default") {
				usage += " (default " + strings.Trim(flag.DefValue, "[]") + ")"
			}
			rows = append(rows, fmt.Sprintf("| `%s` | %s |\n", name, usage))
		}
	})
	if rows != nil {
		fmt.Fprintf(page, "| flag | meaning |\n|---|---|\n%s\n", strings.Join(rows, ""))
	}
	if shared != nil {
		fmt.Fprintf(page, "It also takes these flags of `%s`: %s.\n\n", other.Name(), strings.Join(shared, ", "))
	}
}
