package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"strings"

	"baton/client/link"
	"baton/client/workspace"
	"baton/cmd/baton/internal/terminal"
)

// askNeeds asks, on a terminal, about each repository that the orders take to the cloud
// for the first time. It puts the answer in that repository's orders, to be remembered.
func askNeeds(ctx context.Context, v voice, l *link.Client, orders []link.OrderParams) error {
	if v.json || !isTerminal(v.stdin) || !isTerminal(v.stderr) {
		return nil
	}
	var typed *bufio.Scanner
	answers := map[string]workspace.Needs{} // by repository
	for i, p := range orders {
		if p.NoWorkspace || p.Remember || p.Include != nil || p.Setup != nil {
			continue // the person has chosen
		}
		s, err := l.Suggest(ctx, p)
		if err != nil {
			return err
		}
		needs, asked := answers[s.Repository]
		if !asked && len(s.Include) == 0 && s.Setup == "" {
			continue
		} else if !asked {
			if typed == nil {
				typed = bufio.NewScanner(v.input(ctx))
			}
			if needs, err = askAbout(v, typed, s); err != nil {
				return err
			}
			answers[s.Repository] = needs
		}
		orders[i].Include, orders[i].Setup, orders[i].Remember = needs.Include, &needs.Setup, true
	}
	return nil
}

// askAbout has no default answer: secrets must not leave on a stray Enter.
func askAbout(v voice, typed *bufio.Scanner, s workspace.Suggestion) (workspace.Needs, error) {
	v.sayf("For its first move to the cloud, %s seems to need:", terminal.OneLine(shortPath(strings.TrimSuffix(s.Repository, "/.git"))))
	for _, pattern := range s.Include {
		v.sayf("  the ignored file     %s", terminal.OneLine(strings.TrimPrefix(pattern, "/")))
	}
	if s.Setup != "" {
		v.sayf("  the set-up command   %s  (from %s)", s.Setup, s.LockFile)
	}
	choices, answers := "[y]es, [n]o", map[string]workspace.Needs{"yes": s.Needs, "no": {}}
	if len(s.Include) > 0 && s.Setup != "" {
		choices += ", only the [f]iles, only the [c]ommand"
		answers["files"], answers["command"] = workspace.Needs{Include: s.Include}, workspace.Needs{Setup: s.Setup}
	}
	for {
		v.promptf("Take that along, now and on later moves? %s: ", choices)
		if !typed.Scan() {
			v.sayf("")
			return workspace.Needs{}, cmp.Or(typed.Err(), errors.New("no answer was given, so nothing has moved"))
		}
		word := strings.ToLower(strings.TrimSpace(typed.Text()))
		for answer, needs := range answers {
			if word != "" && strings.HasPrefix(answer, word) {
				v.sayf("Remembered. To change it, move with --include, --setup and --remember.")
				return needs, nil
			}
		}
	}
}
