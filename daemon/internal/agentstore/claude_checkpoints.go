package agentstore

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"baton/daemon/internal/agent"
)

// claudeCheckpoints holds the copies of files that /rewind puts back. Records in
// the transcript say which file each is a copy of.
var claudeCheckpoints = part{label: "claude-checkpoint", pattern: "file-history/{id}", folder: true}

// The two types of checkpoint record keep their files in these fields.
const (
	snapshotFiles = "snapshot.trackedFileBackups"
	deltaFile     = "trackingPath"
	deltaBackup   = "backup"
)

func isCheckpoint(record []byte) bool {
	return bytes.Contains(record, []byte(`"file-history-`)) && strings.HasPrefix(gjson.GetBytes(record, "type").Str, "file-history-")
}

// mayRewind reports whether a file's checkpoints may cross machines. Rewinding
// writes the file, so it must be in the chat's folder, and not hidden: those hold
// secrets, git's hooks and agents' settings.
func mayRewind(file string) bool { return validPath(file) && !isHidden(file) }

// moveCheckpoint returns a checkpoint record as it applies to the folder cwd.
func moveCheckpoint(record []byte, cwd string) []byte {
	moved := func(file string, backup gjson.Result) string {
		// Claude Code rewinds a file only if it is still in this folder.
		return string(setField([]byte(backup.Raw), "realParentDir", `"`+escape(path.Join(cwd, path.Dir(file)))+`"`))
	}
	if file := gjson.GetBytes(record, deltaFile); file.Exists() {
		if !mayRewind(file.Str) {
			return nil
		}
		record = setField(record, deltaBackup, moved(file.Str, gjson.GetBytes(record, deltaBackup)))
	}
	var kept []string
	for file, backup := range gjson.GetBytes(record, snapshotFiles).ForEach {
		if mayRewind(file.Str) {
			kept = append(kept, file.Raw+":"+moved(file.Str, backup))
		}
	}
	return setField(record, snapshotFiles, "{"+strings.Join(kept, ",")+"}")
}

// withholdCheckpoints takes out of items the copies of files that do not travel
// themselves, and returns the names of those files.
func (s *fileStore) withholdCheckpoints(ctx context.Context, cwd string, items []item) (kept []item, withheld []string, err error) {
	isCopy := func(it item) bool { return it.part == claudeCheckpoints }
	if !slices.ContainsFunc(items, isCopy) {
		return items, nil, nil
	}
	originals, err := readCheckpoints(items[0].local)
	if err != nil {
		return nil, nil, err
	}
	files := slices.Compact(slices.Sorted(maps.Values(originals)))
	carried := s.carriedByGit(ctx, cwd, slices.DeleteFunc(slices.Clone(files), func(file string) bool { return !mayRewind(file) }))
	kept = slices.DeleteFunc(items, func(it item) bool { return isCopy(it) && !carried[originals[path.Base(it.rel)]] })
	return kept, slices.DeleteFunc(files, func(file string) bool { return carried[file] }), nil
}

// readCheckpoints returns the file that each copy was made of.
func readCheckpoints(transcript string) (map[string]string, error) {
	f, err := os.Open(transcript)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	originals := map[string]string{}
	note := func(file, backup gjson.Result) bool {
		if name := backup.Get("backupFileName").Str; name != "" {
			originals[name] = file.Str
		}
		return true
	}
	_, err = io.Copy(io.Discard, &recordEditor{r: bufio.NewReaderSize(f, longestEdit), edit: func(record []byte) []byte {
		if isCheckpoint(record) {
			note(gjson.GetBytes(record, deltaFile), gjson.GetBytes(record, deltaBackup))
			gjson.GetBytes(record, snapshotFiles).ForEach(note)
		}
		return nil
	}})
	return originals, err
}

// carriedByGit returns the files that git neither ignores nor filters, as it does
// to encrypt them. Where git cannot say, as in a plain folder, there are none.
func (s *fileStore) carriedByGit(ctx context.Context, cwd string, files []string) map[string]bool {
	ignored, ignoreErr := s.askGit(ctx, cwd, files, "check-ignore", "--no-index", "--verbose", "--non-matching")
	filtered, filterErr := s.askGit(ctx, cwd, files, "check-attr", "filter")
	const ignoreFields, filterFields = 4, 3 // source, line, pattern, file; file, attribute, value
	if ignoreErr != nil || filterErr != nil || len(ignored) != ignoreFields*len(files) || len(filtered) != filterFields*len(files) {
		return nil
	}
	carried := map[string]bool{}
	for i, file := range files {
		pattern, filter := ignored[ignoreFields*i+2], filtered[filterFields*i+2]
		carried[file] = (pattern == "" || pattern[0] == '!') && (filter == "unspecified" || filter == "unset")
	}
	return carried
}

// askGit runs a git command that answers for each of files, and returns the fields of its answer.
func (s *fileStore) askGit(ctx context.Context, cwd string, files []string, args ...string) ([]string, error) {
	git, err := agent.LookPath("git", s.env)
	if err != nil || len(files) == 0 {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, git, append(args, "--stdin", "-z")...)
	cmd.Dir, cmd.Env, cmd.Stdin = cwd, s.env, strings.NewReader("./"+strings.Join(files, "\x00./")+"\x00")
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 1 { // none is ignored
		err = nil
	}
	return strings.Split(strings.TrimSuffix(string(out), "\x00"), "\x00"), err
}
