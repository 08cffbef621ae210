// Command figures joins the output of `feedtune bench --json` and of
// scripts/optuna_bench.py into the table and the plot of docs/how-it-works/benchmarks.md.
//
//	go run ./scripts/figures ours.json optuna.jsonl docs/answer-time.svg
package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"log"
	"maps"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/feedtune/feedtune/internal/task/bench"
)

const ours, freshTPE, warmTPE, warmGP = "feedtune", "optuna-tpe-fresh", "optuna-tpe", "optuna-gp"

var samplers = []string{ours, freshTPE, warmTPE, warmGP}

// results is keyed by landscape and then by sampler.
type results map[string]map[string]bench.Result

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: figures OURS.json OPTUNA.jsonl OUT.svg")
	}
	all, order, err := read(os.Args[1], os.Args[2])
	if err == nil {
		err = drawCurves(all, os.Args[3])
	}
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("| landscape | feedtune | TPE, fresh | TPE, warm | GP, warm | feedtune to 95% | feedtune's final " +
		"answer |\n|---|--:|--:|--:|--:|--:|--:|")
	for _, name := range order {
		row := []string{name}
		for _, sampler := range samplers {
			row = append(row, cell(all[name][sampler].To90, all[name][sampler]))
		}
		own := all[name][ours]
		fmt.Printf("| %s | %s | %.1f%% |\n", strings.Join(row, " | "), cell(own.To95, own), 100*own.FinalShare)
	}
	printMeans(all, order)
}

func read(oursFile, optunaFile string) (results, []string, error) {
	var rows []bench.Result
	data, err := os.ReadFile(oursFile)
	if err == nil {
		err = json.Unmarshal(data, &rows)
	}
	if err == nil {
		data, err = os.ReadFile(optunaFile)
	}
	for lines := json.NewDecoder(bytes.NewReader(data)); err == nil && lines.More(); {
		rows = append(rows, bench.Result{})
		err = lines.Decode(&rows[len(rows)-1])
	}
	all := results{}
	var order []string
	for _, row := range rows {
		if all[row.Landscape] == nil {
			all[row.Landscape], order = map[string]bench.Result{}, append(order, row.Landscape)
		}
		all[row.Landscape][row.Sampler] = row
	}
	return all, slices.DeleteFunc(order, func(name string) bool {
		return slices.ContainsFunc(samplers, func(sampler string) bool { return all[name][sampler].Seeds == 0 })
	}), err
}

func cell(seconds *float64, r bench.Result) string {
	if seconds == nil {
		return fmt.Sprintf(">%.0f", r.Seconds)
	}
	return fmt.Sprintf("%.0f", *seconds)
}

// printMeans gives each group's geometric means. A sampler that never got there counts with the end of its run.
func printMeans(all results, order []string) {
	groups := map[string][]string{}
	for _, name := range order {
		group := "recorded on an H100"
		switch family, _, _ := strings.Cut(name, "-"); {
		case family == "live":
			group = "recorded on 2 cores"
		case family == "noisy":
			group = "generated, noise of 20%"
		case slices.Contains(bench.Families(), family):
			group = "generated, noise up to 5%"
		}
		groups[group] = append(groups[group], name)
	}
	fmt.Println("\n| geometric mean | feedtune | TPE, fresh | TPE, warm | GP, warm | sooner than fresh TPE | from " +
		"the warm process | from the search |\n|---|--:|--:|--:|--:|--:|--:|--:|")
	for _, group := range slices.Backward(slices.Sorted(maps.Keys(groups))) {
		means := map[string]float64{}
		for _, sampler := range samplers {
			for _, name := range groups[group] {
				r := all[name][sampler]
				means[sampler] += math.Log(*cmp.Or(r.To90, &r.Seconds)) / float64(len(groups[group]))
			}
			means[sampler] = math.Exp(means[sampler])
		}
		fmt.Printf("| %s | %.1f | %.0f | %.0f | %.0f | %.1fx | %.1fx | %.1fx |\n", group, means[ours], means[freshTPE],
			means[warmTPE], means[warmGP],
			means[freshTPE]/means[ours], means[freshTPE]/means[warmTPE], means[warmTPE]/means[ours])
	}
}
