package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/watertight-shop/watertight/internal/local"
)

// printBanner says where to go next. command is how to run a command against this shop, with %s for its arguments.
func printBanner(out io.Writer, run local.Run, command string) {
	fmt.Fprintf(out, "\n  Shop     %s\n  Console  %s\n\nPress a button in the console, or try:\n\n", run.Shop, signInLink(run))
	fmt.Fprintf(out, "  curl %s/api/v1/products/10002\n", run.Shop)
	for _, arguments := range []string{"load steady", "fault set recommendation hang --for 30s", "audit"} {
		fmt.Fprintf(out, "  %s\n", strings.Replace(command, "%s", arguments, 1))
	}
	fmt.Fprintln(out)
}
