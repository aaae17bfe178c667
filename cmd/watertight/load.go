package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"text/tabwriter"
	"time"

	"github.com/mattn/go-isatty"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/spf13/cobra"

	"github.com/watertight-shop/watertight/internal/host"
	"github.com/watertight-shop/watertight/loadtest"
)

// generator is the flags that load and drill share.
type generator struct {
	*target
	json, check, print bool
	metricsAddr        string
}

func addGenerator(cmd *cobra.Command) *generator {
	g := &generator{target: addTarget(cmd)}
	flags := cmd.Flags()
	flags.StringVar(&g.shopURL, "shop-url", "", "the shop's public address, when --url is its console (or "+host.Prefix+"SHOP_URL)")
	flags.BoolVar(&g.json, "json", false, "print the result as JSON")
	flags.BoolVar(&g.check, "check", false, "only read the file, and say what it would do")
	flags.BoolVar(&g.print, "print", false, "only print the file, to copy and edit")
	flags.StringVar(&g.metricsAddr, "metrics-addr", os.Getenv(host.Prefix+"METRICS_ADDR"),
		"serve Prometheus metrics at this `host:port` during the run (or "+host.Prefix+"METRICS_ADDR)")
	cmd.MarkFlagsMutuallyExclusive("json", "check", "print")
	return g
}

func loadCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "load [SCENARIO]",
		Short: "Run a built-in scenario or a YAML file against a running shop",
		Long:  "Run a built-in scenario or a YAML file against a running shop. With no scenario, list the built-in ones.",
		Example: `  watertight load smoke
  watertight load steady --print > mine.yaml
  watertight load mine.yaml --json`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.FixedCompletions(loadtest.Scenarios.Names(), cobra.ShellCompDirectiveDefault),
	}
	g := addGenerator(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return listLibrary(cmd.OutOrStdout(), loadtest.Scenarios, g.json, loadtest.Parse)
		}
		scenario, file, err := openIn(loadtest.Scenarios, args[0], loadtest.Parse)
		switch {
		case err != nil:
			return err
		case g.print:
			_, err = cmd.OutOrStdout().Write(file)
			return err
		case g.check:
			return scenario.WritePlan(cmd.OutOrStdout())
		}
		return g.load(cmd.Context(), scenario, cmd.OutOrStdout(), cmd.ErrOrStderr())
	}
	return cmd
}

func (g *generator) load(ctx context.Context, scenario *loadtest.Scenario, out, log io.Writer) error {
	shop, err := g.findShop(ctx, scenario.NeedsOperator())
	if err != nil {
		return err
	}
	metrics, stop, err := g.serveMetrics(ctx)
	if err != nil {
		return err
	}
	defer stop()

	status := newStatusLine(log)
	result, err := loadtest.Run(ctx, shop, scenario, loadtest.Options{
		Metrics: metrics, Progress: func(p loadtest.Progress) { status.show(p.String()) },
	})
	status.clear()
	switch {
	case result == nil:
		return err
	case g.json:
		err = errors.Join(err, writeResult(out, result))
	default:
		err = errors.Join(err, result.WriteSummary(out))
	}
	if err == nil && !result.Passed {
		return errFailed
	}
	return err
}

// findShop lets --url be the console, or the shop itself if no operator is needed.
func (g *generator) findShop(ctx context.Context, needsOperator bool) (loadtest.Shop, error) {
	run, err := g.find()
	shop := loadtest.Shop{URL: run.Shop, Console: run.Console, Token: run.Token}
	if err != nil || shop.URL != "" {
		return shop, err
	}
	switch isShop, err := loadtest.IsShop(ctx, shop.Console); {
	case err != nil:
		return shop, fmt.Errorf("reach %s: %w", shop.Console, err)
	case isShop && needsOperator:
		return shop, errors.New("this needs the operator API: give the console's address as --url and the shop's as --shop-url, with --token-file or --token")
	case isShop:
		return loadtest.Shop{URL: shop.Console}, nil
	case shop.Token == "":
		return shop, errors.New("--url needs the operator token: give --token-file or --token")
	}
	return shop, errors.New("give the shop's public address as --shop-url")
}

func (g *generator) serveMetrics(ctx context.Context) (_ prometheus.Registerer, stop func(), err error) {
	registry := prometheus.NewRegistry()
	if g.metricsAddr == "" {
		return registry, func() {}, nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", g.metricsAddr)
	if err != nil {
		return nil, nil, fmt.Errorf("--metrics-addr: %w", err)
	}
	server := &http.Server{Handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{}), ReadHeaderTimeout: 5 * time.Second}
	go func() { _ = server.Serve(listener) }() // It ends when stopped.
	return registry, func() { _ = server.Close() }, nil
}

// openIn reads a built-in file or a path.
func openIn[T any](library loadtest.Library, nameOrPath string, parse func(string, []byte) (T, error)) (parsed T, file []byte, err error) {
	name, file, err := library.Open(nameOrPath)
	if err != nil {
		return parsed, nil, err
	}
	if parsed, err = parse(name, file); err != nil {
		return parsed, nil, fmt.Errorf("%s: %w", nameOrPath, err)
	}
	return parsed, file, nil
}

func listLibrary(out io.Writer, library loadtest.Library, asJSON bool, parse func(string, []byte) (*loadtest.Scenario, error)) error {
	type entry struct {
		Name  string `json:"name"`
		About string `json:"about"`
	}
	var entries []entry
	for _, name := range library.Names() {
		scenario, _, err := openIn(library, name, parse)
		if err != nil {
			return err
		}
		entries = append(entries, entry{name, scenario.About})
	}
	if asJSON {
		return writeResult(out, entries)
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, e := range entries {
		fmt.Fprintf(table, "%s\t%s\n", e.Name, e.About)
	}
	return table.Flush()
}

func writeResult[T any](out io.Writer, result T) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}

// A statusLine shows progress: in place on a terminal, and a line at a time in a pipe.
type statusLine struct {
	out      io.Writer
	terminal bool
}

func newStatusLine(out io.Writer) statusLine {
	file, ok := out.(*os.File)
	return statusLine{out, ok && isatty.IsTerminal(file.Fd()) && os.Getenv("TERM") != "dumb"}
}

func (s statusLine) show(text string) {
	if s.terminal {
		const erase, noWrap, wrap = "\r\x1b[K", "\x1b[?7l", "\x1b[?7h"
		fmt.Fprint(s.out, erase, noWrap, text, wrap)
	} else {
		fmt.Fprintln(s.out, text)
	}
}

func (s statusLine) clear() {
	if s.terminal {
		s.show("")
	}
}
