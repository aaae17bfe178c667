package main

import (
	"encoding/json"
	"io"

	"github.com/spf13/cobra"

	"github.com/watertight-shop/watertight/internal/api/operator"
)

// withOperator makes a command's RunE from a function that needs the shop's operator API.
func (t *target) withOperator(run func(*cobra.Command, *operator.Client, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		client, err := t.operator()
		if err != nil {
			return err
		}
		return run(cmd, client, args)
	}
}

// show prints a value for a program or for a person.
func show[T any](cmd *cobra.Command, asJSON bool, value T, asText func(io.Writer, T)) error {
	if !asJSON {
		asText(cmd.OutOrStdout(), value)
		return nil
	}
	encoder := json.NewEncoder(cmd.OutOrStdout())
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// group makes a command that only holds others. Left to itself, cobra would answer a mistyped one with help and success.
func group(cmd *cobra.Command) *cobra.Command {
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	return cmd
}
