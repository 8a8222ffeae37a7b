package main

import (
	"fmt"

	"github.com/spf13/cobra"
)

func newUnlock(d *deployment) *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:   "unlock --force NAME",
		Short: "Free a lock, whoever holds it",
		Long:  "Free a lock, whoever holds it. A holder that is alive works on until its next renewal, beside the next one.",
		Args:  d.oneName,
		RunE: func(cmd *cobra.Command, args []string) error {
			if !force {
				return usagef("unlock needs --force: a holder that is alive works on until its next renewal")
			}
			locker, err := d.open()
			if err != nil {
				return err
			}
			defer locker.Close()
			before, err := locker.Inspect(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			// Even a free lock may have keys on a minority.
			if err := locker.ForceUnlock(cmd.Context(), args[0]); err != nil {
				return err
			}
			fmt.Printf("unlocked %q, which was %s\n", args[0], heldBy(before))
			return nil
		},
	}
	cmd.Flags().BoolVar(&force, "force", false, "confirm that the holder may be evicted")
	return cmd
}
