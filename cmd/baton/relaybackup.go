package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"baton/daemon/durable"
	"baton/relay"
	"baton/relay/operator"
	"baton/relay/store"
)

func newRelayBackupCommand(a *app) *cobra.Command {
	return withOperator(&cobra.Command{
		Use:   "backup FILE",
		Short: "Save the accounts and the history of a running relay",
		Long: `Save a running relay's accounts, labels, removals, bars and history, and its ACME
key if it has one. FILE is replaced only by a whole backup. "-" is standard output.`,
		Example: `  baton relay backup relay.backup`,
	}, func(ctx context.Context, o operator.Client, args []string) error {
		file := args[0]
		if file == "-" && (a.json || isTerminal(a.stdout)) {
			return usagef(`with "-" the backup goes to standard output, so redirect that and leave out --json`)
		}
		backup, err := o.Backup(ctx)
		if err != nil {
			return err
		}
		if file == "-" {
			_, err := a.stdout.Write(backup.Packed)
			return err
		}
		if info, err := os.Stat(file); err == nil && !info.Mode().IsRegular() {
			return usagef(`%s is not a plain file: name one, or "-" for standard output`, file)
		}
		if err := durable.WriteFile(file, backup.Packed); err != nil {
			return fmt.Errorf("cannot write %s: %w", file, err)
		}
		return a.result(struct {
			File     string    `json:"file"`
			Made     time.Time `json:"made"`
			Accounts int       `json:"accounts"`
			Bytes    int       `json:"bytes"`
		}{file, backup.Made, backup.Accounts, len(backup.Packed)}, func() {
			a.printf("Saved %s in %s (%s).", english.Plural(backup.Accounts, "account", ""), file, byteSize(int64(len(backup.Packed))))
		})
	})
}

func newRelayRestoreCommand(a *app) *cobra.Command {
	var f operatorFlags
	var empty bool
	cmd := &cobra.Command{
		Use:   "restore [FILE]",
		Short: "Bring back the accounts that a relay has lost, from a backup",
		Long: `Add the accounts of a backup that the relay lacks, and list them. Nothing that the
relay still has is undone, and no code comes back. "-" is standard input.

The relay may run. If it is stopped and has its own store, that is restored in --data.`,
		Example: `  baton relay restore relay.backup
  baton relay restore --empty`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if empty == (len(args) == 1) {
				return usagef("restore needs FILE, or --empty if there is no backup")
			}
			var backup *store.Backup
			if !empty {
				read, err := readBackup(a.stdin, args[0])
				if err != nil {
					return err
				}
				backup = &read
			}
			restored, stopped, err := f.restore(cmd.Context(), backup)
			if err != nil {
				return err
			}
			return a.result(restored, func() { showRestored(a.voice, restored, stopped) })
		},
	}
	f.define(cmd)
	cmd.Flags().BoolVar(&empty, "empty", false, "go on without the lost accounts, each of which then needs a new code")
	return cmd
}

func readBackup(from io.Reader, file string) (none store.Backup, err error) {
	if file != "-" {
		opened, err := os.Open(file)
		if err != nil {
			return none, err
		}
		defer opened.Close()
		from = opened
	}
	return operator.ReadBackup(from)
}

// restore also returns the data folder, if it wrote there because no relay runs.
func (f *operatorFlags) restore(ctx context.Context, backup *store.Backup) (restored operator.Restored, stopped string, err error) {
	if f.admin == "" && f.tokenFile == "" {
		if stopped, err = relayData(f.data); err == nil {
			restored, err = relay.RestoreStopped(ctx, stopped, backup)
		}
		if !errors.Is(err, relay.ErrAskRelay) {
			return restored, stopped, err
		}
	}
	o, err := f.client()
	if err == nil {
		restored, err = o.Restore(ctx, backup)
	}
	return restored, "", err
}

func showRestored(v voice, r operator.Restored, stopped string) {
	switch made := r.Made.Local().Format("2006-01-02 15:04"); {
	case r.Made.IsZero():
		v.printf("The relay goes on without its accounts. One machine of each must join again, with a code from `baton relay invite`.")
	case len(r.Accounts) == 0:
		v.printf("No account of the backup of %s was missing.", made)
	default:
		v.printf("These accounts are back, as they were on %s (%s):", made, ago(r.Made))
		_ = listAccounts(v, r.Accounts, "") // only JSON can fail
		v.sayf("If you have removed one of them since, or barred one of their machines, do that again now.\n" +
			"No code came back. An account that was opened since needs a new one.")
	}
	if stopped != "" {
		v.sayf("No relay runs with the data folder %s, so this was written there. Start it with `baton relay --data %[1]s`.", stopped)
	}
}
