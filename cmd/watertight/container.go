package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/watertight-shop/watertight/internal/local"
	"github.com/watertight-shop/watertight/internal/secret"
)

// containerCommand holds the chores that a shell would do, if the image had one.
func containerCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "container", Short: "Chores for docker-compose.yml", Hidden: true}
	cmd.AddCommand(&cobra.Command{
		Use:   "secrets DIR",
		Short: "Generate the secrets that a folder lacks",
		Args:  cobra.ExactArgs(1),
		RunE:  func(_ *cobra.Command, args []string) error { return secret.Ensure(args[0]) },
	}, &cobra.Command{
		Use:   "probe URL",
		Short: "Exit with 0 if a replica is ready, and with 1 if not",
		Args:  cobra.ExactArgs(1),
		RunE:  probe,
	}, &cobra.Command{
		Use:   "banner SHOP CONSOLE GRAFANA",
		Short: "Say where to go, and wait to be stopped",
		Args:  cobra.ExactArgs(3),
		Run:   announce,
	})
	return cmd
}

func probe(cmd *cobra.Command, args []string) error {
	if err := local.Ready(cmd.Context(), args[0]); err != nil {
		cmd.PrintErrln(err)
		return errFailed // Docker reserves status 2.
	}
	return nil
}

// announce leaves the token out, because Docker keeps what a container prints.
func announce(cmd *cobra.Command, args []string) {
	const command = "docker compose run --rm cli %s"
	var banner strings.Builder
	printBanner(&banner, local.Run{Shop: args[0], Console: args[1]}, command)
	fmt.Fprintf(cmd.OutOrStdout(), "\nWatertight is ready. To sign in to the console: "+command+"\n\n  Grafana  %s%s",
		"console", args[2], &banner)
	<-cmd.Context().Done() // `docker compose up --wait` takes a container that exits for a failure.
}
