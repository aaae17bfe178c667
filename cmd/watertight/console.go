package main

import (
	"cmp"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/watertight-shop/watertight/internal/host"
	"github.com/watertight-shop/watertight/internal/local"
)

func consoleCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "console",
		Short: "Print the link that signs you in to the console",
		Example: `  watertight console
  docker compose run --rm cli console`,
		Args: cobra.NoArgs,
	}
	t := addTarget(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		run, err := t.find()
		if err != nil {
			return err
		}
		// A browser does not reach the console by the address that a container uses.
		run.Console = cmp.Or(os.Getenv(host.Prefix+"CONSOLE_LINK"), run.Console)
		fmt.Fprintln(cmd.OutOrStdout(), signInLink(run))
		return nil
	}
	return cmd
}

// signInLink opens the console as the operator.
func signInLink(run local.Run) string {
	if run.Token == "" {
		return run.Console
	}
	return run.Console + "/sign-in?token=" + run.Token
}
