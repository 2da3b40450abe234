// Package scripted owns the built-in ACP agent of the demo and the tests. It
// needs no model and no network.
//
// It really remembers: each chat is a file under $HOME/.claude/projects, laid
// out as Claude Code's, so a profile with "family": "claude" moves it through
// the real store. A chat with no file does not load.
//
// A plain prompt gets a friendly answer that counts the prompts so far. A line
// that starts with a slash is a directive. Directives run in order, and their
// files are relative to the chat's folder:
//
//	/say TEXT          answer TEXT
//	/recall            list the earlier prompts, one a line, from the memory file
//	/context           print the blocks that came before the prompt's last one
//	/cwd               print the chat's folder
//	/env NAME          print a variable of the agent's environment
//	/settings          print "mode=M model=M effort=E mcp=NAMES"
//	/append FILE TEXT  append the line TEXT to FILE, as a tool call
//	/wait [FILE]       say "waiting", then wait until FILE exists or the turn is cancelled
//	/sleep DURATION    wait that long, or until the turn is cancelled
//	/hang              say "hanging", and ignore cancellation
//	/stream N          send N small updates
//	/big N             send one update of N bytes
//	/ask [KIND]        ask permission for a tool of that kind (default "execute"),
//	                   then say "allowed", "rejected" or "cancelled"
//	/form SCHEMA       ask for the answers to a form, then say the action and the content
//	/run COMMAND       run COMMAND with sh, and print its output
//	/update JSON       send JSON as an update
//	/junk              print a line that is not JSON
//	/fail [TEXT]       fail the turn
//	/exit [TEXT]       exit with the error TEXT
//
// The environment changes how it starts:
//
//	SCRIPTED_START=hang|exit|signed-out  never answer, exit at once, or refuse every chat
//	SCRIPTED_LOAD=fail|exit|unsupported  find no chat to load, exit on session/load, or do not offer it
//	SCRIPTED_LOAD=error|error-once       refuse it with an internal error, always or once in each run
//	SCRIPTED_MODE=MODE                   open each chat in that mode
//	SCRIPTED_STEER=1                     take prompts into a running turn
//	SCRIPTED_STEER=OUTCOME               answer _session/steering with that outcome, and do nothing
//
// It has the modes "default" and "bypass", the models "small" and "large", and
// the option "effort". It forgets all three between runs, as some real agents
// do. The method "_scripted/echo" answers with its params.
package scripted
