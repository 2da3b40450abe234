package wrapper

import (
	"slices"
	"strings"

	"baton/daemon/protocol"
)

// A grammar is what the wrapper knows of a program's command line. Each list is words with spaces between.
type grammar struct {
	plain    string // the flags and commands that open no chat on this terminal
	valued   string // the flags that take the next word
	variadic string // those that take all words up to the next flag
	once     string // those that choose or begin a chat, and would be wrong for a resumed one
}

var grammars = map[string]grammar{
	"claude": {
		plain: "-p --print -h --help -v --version --bg --background --cloud --desktop --tmux accept-program agents attach auth " +
			"auto-mode doctor gateway import install kill logs mcp plugin plugins purge respawn rm setup-token stop ultrareview update upgrade",
		valued: "--agent --agents --append-system-prompt --append-system-prompt-file --autocompact -d --debug --debug-file --effort " +
			"--fallback-model --from-pr --model -n --name --permission-mode --plugin-dir --plugin-url --remote-control -r --resume " +
			"--session-id --setting-sources --settings --system-prompt --system-prompt-file --system-prompt-snapshot --teleport -w --worktree",
		variadic: "--add-dir --allowedTools --allowed-tools --betas --disallowedTools --disallowed-tools --file --mcp-config --tools",
		once:     "-c --continue --file --fork-session --from-pr -n --name -r --resume --session-id --teleport -w --worktree",
	},
	"codex": {
		plain: "-h --help -V --version --cloud --remote agents app-server apply archive cloud completion debug delete doctor e exec " +
			"exec-server features help login logout mcp migrate-nfs-db migrate-rollouts plugin queue remote-control review sandbox unarchive update",
		valued: "-a --ask-for-approval --add-dir -c --config -C --cd --disable --enable --local-provider -m --model -p --profile " +
			"-s --sandbox",
		variadic: "-i --image",
		once:     "--all -C --cd -i --image --include-non-interactive --last --worktree",
	},
}

func has(list, word string) bool { return slices.Contains(strings.Fields(list), word) }

// split returns the flags, each with its values, and the other words. A flag
// that is not known to take a value is taken for a switch.
func (g grammar) split(args []string) (flags [][]string, words []string) {
	for i := 0; i < len(args) && args[i] != "--"; {
		arg, end := args[i], i+1
		for end < len(args) && !strings.HasPrefix(args[end], "-") && (has(g.variadic, arg) || has(g.valued, arg) && end == i+1) {
			end++
		}
		if strings.HasPrefix(arg, "-") {
			flags = append(flags, args[i:end])
		} else {
			words = append(words, arg)
		}
		i = end
	}
	return flags, words
}

func nameOf(flag []string) string {
	name, _, _ := strings.Cut(flag[0], "=")
	return name
}

// OpensChat reports whether these arguments start the program's UI.
func (p Program) OpensChat(args []string) bool {
	g := grammars[p.family]
	flags, words := g.split(args)
	return (len(words) == 0 || !has(g.plain, words[0])) && !slices.ContainsFunc(flags, func(f []string) bool { return has(g.plain, nameOf(f)) })
}

// Wraps reports whether Baton can see what an agent's UI does, and so has a wrapper for it.
func Wraps(family string) bool {
	_, known := grammars[family]
	return known
}

// Lasting returns the arguments that hold for a later life of the same UI: its options, but not its prompt.
func (p Program) Lasting(args []string) (lasting []string) {
	g := grammars[p.family]
	flags, _ := g.split(args)
	for _, flag := range flags {
		known := has(g.valued+" "+g.variadic, flag[0]) || strings.Contains(flag[0], "=")
		next := slices.Index(args, flag[0]) + 1
		// The word after an unknown flag may be its value, without which it would take another.
		doubtful := !known && !has(switches, flag[0]) && next < len(args) && !strings.HasPrefix(args[next], "-")
		if !has(g.once, nameOf(flag)) && !doubtful {
			lasting = append(lasting, flag...)
		}
	}
	return lasting
}

// switches are known to take no value.
const switches = "--allow-dangerously-skip-permissions --ax-screen-reader --bare --chrome --dangerously-skip-permissions --ide --no-chrome " +
	"--restricted --safe-mode --strict-mcp-config --verbose " +
	"--dangerously-bypass-approvals-and-sandbox --no-alt-screen --oss --search --strict-config --yolo"

// HasUI reports whether a family of agents has a UI that can resume a chat.
func HasUI(family string) bool { return has("claude codex gemini opencode", family) }

// Resuming returns the arguments that take up an opened chat, and whether they continue its cut turn.
func (p Program) Resuming(opened protocol.UIOpened, options []string) (args []string, continues bool) {
	if len(opened.Resume) > 0 {
		args = slices.Clone(opened.Resume[1:])
	}
	// Only a hook can tell the daemon that the UI has taken the turn up.
	if _, hooked := grammars[p.family]; hooked && opened.Prompt != "" {
		args, continues = append(args, opened.Prompt), true
	}
	return append(args, options...), continues
}
