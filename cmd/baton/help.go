package main

import (
	"fmt"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"github.com/spf13/cobra"
)

// dailyGroup has the commands that the overview describes. It only names the others.
const dailyGroup = "Every day"

// overviewPage takes the root's description, the daily commands, the others and an example.
const overviewPage = `%s

` + dailyGroup + `:
%s
%s
Example: %s

"baton COMMAND --help" says more. --json prints JSON, --version the version.
CHAT is a name, id or title. Put MACHINE: in front for a chat elsewhere.
Exit codes: 0 done, 1 failed, 2 usage, 4 no such chat or machine,
10 move undecided and the chat frozen, 130 interrupted.
`

// useOverview makes the overview the root's help. Its commands keep Cobra's.
func useOverview(root *cobra.Command) {
	usual := root.HelpFunc()
	root.SetHelpFunc(func(cmd *cobra.Command, args []string) {
		if cmd == root {
			fmt.Fprint(root.OutOrStdout(), overview(root))
		} else {
			usual(cmd, args)
		}
	})
}

// overview lists all commands on one screen of 80 by 24.
func overview(root *cobra.Command) string {
	const screen, indent = 80, 11
	var daily, others strings.Builder
	for _, group := range root.Groups() {
		var names []string
		for _, cmd := range root.Commands() {
			switch {
			case cmd.GroupID != group.ID || cmd.Hidden:
			case group.ID == dailyGroup:
				fmt.Fprintf(&daily, "  %-*s%s\n", indent-2, cmd.Name(), cmd.Short)
			default:
				names = append(names, cmd.Name())
			}
		}
		title := group.Title
		for line := range strings.Lines(ansi.Wordwrap(strings.Join(names, ", "), screen-indent, "")) {
			fmt.Fprintf(&others, "%-*s%s\n", indent, title, strings.TrimSpace(line))
			title = ""
		}
	}
	return fmt.Sprintf(overviewPage, root.Long, &daily, &others, root.Example)
}
