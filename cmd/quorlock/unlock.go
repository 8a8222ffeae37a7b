package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"
)

func newUnlock(d *deployment) *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:   "unlock --force NAME",
		Short: "Free a lock, whoever holds it",
		Long: "Free a lock, whoever holds it. A holder that is alive gets the time to find out and stop, which takes at most\n" +
			"one quarantine. If it is paused, it can still work beside the next one.",
		Args: d.oneName,
		RunE: func(cmd *cobra.Command, args []string) error {
			if !force {
				return usagef("unlock needs --force: it takes the lock from a holder that may be alive")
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
			if before.Held && !before.Kept && onTerminal(os.Stderr) {
				say("waiting for the holder of %q to stop", args[0])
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
