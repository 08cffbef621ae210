package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/feedtune/feedtune/internal/base/shell"
	"github.com/feedtune/feedtune/internal/base/version"
	"github.com/feedtune/feedtune/internal/output/export"
	"github.com/feedtune/feedtune/internal/output/view"
	"github.com/feedtune/feedtune/internal/session"
	"github.com/feedtune/feedtune/internal/studies"
	"github.com/feedtune/feedtune/storage"
)

// globals holds the flags that every command takes.
type globals struct {
	// typed names the flags of the command line, without those of the config file.
	typed      []string
	db, config string
	json       bool
}

func newRoot() *cobra.Command {
	g := &globals{}
	root := &cobra.Command{
		Use:   "feedtune",
		Short: "Make a training job's data loading fast, without changing what the job learns",
		Example: `  feedtune run --live -- python train.py    # tune a job while it trains
  feedtune watch -- python train.py         # change nothing, and say why it waits
  feedtune tune -- python train.py          # find the best settings beforehand
  feedtune export --out loader.yaml         # write those settings to a file`,
		Version:       version.Number(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			return g.configure(cmd)
		},
	}
	flags := root.PersistentFlags()
	flags.StringVar(&g.db, "db", "",
		"the database `FILE` (default $FEEDTUNE_DB, else feedtune/feedtune.db in the XDG data folder)")
	flags.StringVar(&g.config, "config", "", "a YAML `FILE` with long flag names as keys; flags override it")
	flags.BoolVar(&g.json, "json", false, "print JSON on stdout")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	cobra.EnableCommandSorting = false
	addGroup(root, "Speed up a job:", newRun(g), newWatch(g), newTune(g))
	addGroup(root, "Read the results:", newShow(g), newExport(g), newReport(g), newList(g))
	addGroup(root, "Test a loader:", newDiff(g), newCheck(g), newProbe(g))
	addGroup(root, "Measure hardware and libraries:", newSweep(g), newMerge(g), newHost(g), newCompare(g), newServe(g))
	addGroup(root, "Work on the search:", newRecord(g), newBench(g))
	root.AddCommand(newFeed(), newLiveTuner(), newFetcher(), newSettings(g))
	return root
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, command := range commands {
		command.GroupID = title
	}
	root.AddCommand(commands...)
}

// hideFlags keeps shared flags out of the help of a command to which they do not apply.
func hideFlags(cmd *cobra.Command, names ...string) {
	for _, name := range names {
		cobra.CheckErr(cmd.Flags().MarkHidden(name))
	}
}

// describeFlags gives shared flags the meaning that they have in one command.
func describeFlags(cmd *cobra.Command, usages map[string]string) {
	for name, usage := range usages {
		cmd.Flags().Lookup(name).Usage = usage
	}
}

// configure fills in the flags that the command line left out from the config file.
func (g *globals) configure(cmd *cobra.Command) error {
	cmd.Flags().Visit(func(flag *pflag.Flag) { g.typed = append(g.typed, flag.Name) })
	return applyConfig(cmd, g.config)
}

// print writes value as JSON if that was asked for, and otherwise text.
func (g *globals) print(cmd *cobra.Command, value any, text string) error {
	if isAttached(cmd) {
		return view.JSON(cmd.OutOrStdout(), forPython{Value: value, Text: text})
	}
	if g.json {
		return view.JSON(cmd.OutOrStdout(), value)
	}
	_, err := fmt.Fprint(cmd.OutOrStdout(), text)
	return err
}

func (g *globals) databasePath() (string, error) {
	if g.db != "" {
		return g.db, nil
	}
	return storage.DefaultPath()
}

// withDatabase opens the database with storage.Open or storage.OpenExisting, for the time of use.
func (g *globals) withDatabase(open func(string) (*storage.DB, error), use func(*storage.DB) error) error {
	path, err := g.databasePath()
	if err != nil {
		return err
	}
	db, err := open(path)
	if errors.Is(err, storage.ErrNoDatabase) {
		return fmt.Errorf("%w; run `feedtune tune` first, or name another file with --db", err)
	}
	if err != nil {
		return err
	}
	return errors.Join(use(db), db.Close())
}

// findStudy loads the study that the one optional argument names.
func (g *globals) findStudy(arguments []string) (study *studies.Study, err error) {
	err = g.withDatabase(storage.OpenExisting, func(db *storage.DB) (err error) {
		study, err = session.Find(db, strings.Join(arguments, ""))
		return err
	})
	return study, err
}

func (g *globals) completeStudies(_ *cobra.Command, arguments []string, _ string) ([]string, cobra.ShellCompDirective) {
	var names []string
	if len(arguments) == 0 {
		// Completion has no way to show an error.
		_ = g.withDatabase(storage.OpenExisting, func(db *storage.DB) (err error) {
			names, err = db.LatestStudies("", "", 200)
			return err
		})
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

// nextSteps returns the commands that make sense after a study.
func (g *globals) nextSteps(study *studies.Study) string {
	database := ""
	if g.db != "" {
		database = " --db " + shell.Quote(g.db)
	}
	name := shell.Quote(study.Name)
	request, err := session.RequestOf(study)
	text := "\n"
	if !study.Finished && study.Live == nil && err == nil && !request.Attached {
		text += fmt.Sprintf("To go on: feedtune tune --study %s%s\n", name, database)
	}
	if err == nil && !request.IsNamed() {
		return text + demoAdvice
	}
	if strings.HasPrefix(name, "-") {
		name = "-- " + name
	}
	if live := study.Live; live != nil && !live.IsWatched && !live.HasChanged() {
		return text + "To prove a fix of your own: feedtune diff -- COMMAND -- FIXED_COMMAND\n"
	}
	if study.Fed != nil {
		return ""
	}
	if study.Best != nil && request.Shown != nil {
		// Its workers have file positions of their own, and keep a sampler in step, so it may gain where PyTorch's
		// cannot.
		isRuledOut := slices.ContainsFunc(study.Trials, func(t studies.Trial) bool {
			return t.Wrong != "" && t.Rate > study.Best.High
		})
		if study.Live != nil || isRuledOut && study.Best.Config.Same(study.Defaults) {
			database = " --live" + database
		}
		text += fmt.Sprintf("Next: feedtune run%s -- %s\n", database, study.Target)
		if session.IsApplied(study) {
			text += export.WithoutRun(study)
		}
		return text
	}
	if study.Best != nil && study.Traffic.Requests > 0 {
		text += "Stream or download? Give the best settings to `feedtune probe --or-download`.\n"
	}
	if study.Best != nil {
		text += fmt.Sprintf("Next: feedtune export --out loader.yaml%s %s\n", database, name)
	}
	return text
}

const demoAdvice = `That was the built-in loader on generated images. To tune your own, put this in loader.py:

    def make_loader(num_workers=0, prefetch_factor=None, batch_size=32):
        return DataLoader(dataset, batch_size, num_workers=num_workers, prefetch_factor=prefetch_factor)

and run: feedtune tune loader.py:make_loader
`
