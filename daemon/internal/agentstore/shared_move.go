package agentstore

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"baton/daemon/durable"
	"baton/daemon/protocol"
)

// sharedPath is the file of a bundle that holds its [sharedFiles]. They are
// copied into it, because other chats may write to them during the move.
const sharedPath = nativeDir + "/shared/files.json"

// sharedFiles are the files that a chat shares with others, by name.
type sharedFiles struct {
	Memory map[string]sharedFile `json:"memory,omitempty"`
	Plans  map[string]sharedFile `json:"plans,omitempty"`
}

var sharedFormat = durable.Format[sharedFiles]{Name: "baton.agent-shared-files", Version: 1}

// A delivery is arrived files, checked, with the folder that they are for.
type delivery struct {
	Dir   sharedDir             `json:"dir"`
	Files map[string]sharedFile `json:"files"`
	Held  bool                  `json:"held,omitempty"` // for [AcceptHeld]
}

var deliveryFormat = durable.Format[[]delivery]{Name: "baton.agent-delivery", Version: 1}

// memoryDir returns the folder of the memory of cwd's project, or "" if the agent has none.
func (s *fileStore) memoryDir(cwd string) string {
	if s.layout.memory == nil {
		return ""
	}
	return s.layout.memory(s, cwd)
}

func (s *fileStore) plansDir() sharedDir {
	return sharedDir{Path: filepath.Join(s.root, claudePlans), Swept: true}
}

// exportShared adds the project's memory and the chat's plans to an export.
func (s *fileStore) exportShared(export *Export, transcript, scratch string) error {
	var shared sharedFiles
	var left []string
	if export.Origin.Memory != "" {
		shared.Memory, left = sharedDir{Path: export.Origin.Memory}.collect(func(string) bool { return true })
		export.LeftBehind = append(export.LeftBehind, left...)
	}
	if _, err := os.Stat(s.plansDir().Path); s.layout.plans != nil && !absent(err) {
		isOurs, err := s.layout.plans(transcript)
		if err != nil {
			return err
		}
		shared.Plans, left = s.plansDir().collect(isOurs)
		export.LeftBehind = append(export.LeftBehind, left...)
	}
	if len(shared.Memory)+len(shared.Plans) == 0 {
		return nil
	}
	data, err := sharedFormat.Marshal(shared)
	if err != nil {
		return err
	}
	local := filepath.Join(scratch, "shared.json")
	export.Files = append(export.Files, protocol.BundleFile{Path: sharedPath, Local: local, Size: int64(len(data))})
	return os.WriteFile(local, data, durable.FileMode)
}

var planName = regexp.MustCompile(`^[\w-]+\.md$`)

// prepareShared checks a bundle's shared files, puts them in the plan, and says
// which of them will not simply take their place.
func (s *fileStore) prepareShared(plan *Plan, bundle string) ([]Warning, error) {
	const longest = 4 * maxShared // two folders, in base64
	data, err := readHead(filepath.Join(bundle, sharedPath), longest)
	if err != nil || s.layout.memory == nil {
		return nil, unlessAbsent(err)
	}
	shared, err := sharedFormat.Unmarshal(data)
	if err != nil {
		return nil, err
	}
	deliveries := []delivery{{sharedDir{Path: s.memoryDir(plan.Chat.Cwd)}, shared.Memory, plan.Chat.Untrusted}}
	if s.layout.plans != nil {
		maps.DeleteFunc(shared.Plans, func(name string, f sharedFile) bool { return !planName.MatchString(name) || f.Sum == "" })
		deliveries = append(deliveries, delivery{Dir: s.plansDir(), Files: shared.Plans})
	}
	var warnings []Warning
	for i := range deliveries {
		more, err := deliveries[i].check(s.layout.name)
		if err != nil {
			return nil, err
		}
		warnings = append(warnings, more...)
	}
	if plan.Shared, err = tempBeside(filepath.Join(s.root, "shared"), plan.Chat.ID); err != nil {
		return nil, err
	}
	return warnings, deliveryFormat.SaveAt(durable.Cached, plan.Shared, deliveries)
}

// check refuses files that no honest machine sends, and warns of what merging them will do.
func (d *delivery) check(agent string) (warnings []Warning, err error) {
	for name, f := range d.Files {
		if !isShared(name) || f.current() == "" || f.Sum != "" && f.Sum != sumOf(f.Text) {
			return nil, fmt.Errorf("the bundle has a damaged entry for the shared file %.200q", name)
		}
	}
	changes, conflicts, err := d.Dir.preview(d.Files)
	if d.Held = d.Held && len(changes) > 0; d.Held {
		return []Warning{warnf(Held,
			"changes to %s's project memory came from a cloud machine, and wait for `baton trust`: %s", agent, nameSome(changes))}, err
	}
	if len(conflicts) > 0 {
		warnings = append(warnings, warnf(Conflict,
			"%s's %s changed on both machines: the target's is kept, and the chat's is beside it with \".arrived-\" in its name, in %q",
			agent, nameSome(conflicts), d.Dir.Path))
	}
	return warnings, err
}

// deliver merges or holds the plan's shared files.
func (p Plan) deliver(aside string) error {
	if p.Shared == "" {
		return nil
	}
	deliveries, err := deliveryFormat.Load(p.Shared)
	if err != nil {
		return unlessAbsent(err)
	}
	for _, d := range deliveries {
		if d.Held {
			err = errors.Join(err, d.hold(aside))
		} else {
			err = errors.Join(err, d.Dir.merge(d.Files))
		}
	}
	return errors.Join(err, os.Remove(p.Shared))
}

// In a set-aside folder, heldRecord is the delivery that waits, and heldFiles
// has its changes for the person to read.
const (
	heldDir    = "held"
	heldRecord = heldDir + "/delivery.json"
	heldFiles  = heldDir + "/files"
)

// hold replaces what an earlier arrival left waiting.
func (d delivery) hold(aside string) error {
	changes, _, err := d.Dir.preview(d.Files)
	if err != nil {
		return err
	}
	if err = os.RemoveAll(filepath.Join(aside, heldDir)); err == nil {
		err = durable.Cached.MkdirAll(filepath.Join(aside, heldFiles))
	}
	if err != nil {
		return err
	}
	// Only what the person is shown may be accepted.
	maps.DeleteFunc(d.Files, func(name string, _ sharedFile) bool { return !slices.Contains(changes, name) })
	for name, f := range d.Files {
		if f.Sum == "" {
			continue
		}
		if err := writeFile(filepath.Join(aside, heldFiles, name), f.Text); err != nil {
			return err
		}
	}
	return deliveryFormat.SaveAt(durable.Ordered, filepath.Join(aside, heldRecord), []delivery{d})
}

// ListHeld describes the changes to project memory that wait in aside, and
// returns the folder in which their new text can be read.
func ListHeld(aside string) (changes []string, folder string, err error) {
	deliveries, err := deliveryFormat.Load(filepath.Join(aside, heldRecord))
	if err != nil {
		return nil, "", unlessAbsent(err)
	}
	for _, d := range deliveries {
		names, conflicts, err := d.Dir.preview(d.Files)
		if err != nil {
			return nil, "", err
		}
		for _, name := range names {
			change := fmt.Sprintf("%q", filepath.Join(d.Dir.Path, name))
			if f := d.Files[name]; f.Sum == "" {
				change += " (deleted)"
			} else if slices.Contains(conflicts, name) {
				change += fmt.Sprintf(" (changed here too, so the chat's goes beside it as %q)", filepath.Base(conflictName(name, f)))
			}
			changes = append(changes, change)
		}
	}
	return changes, filepath.Join(aside, heldFiles), nil
}

// AcceptHeld merges what [ListHeld] describes, as if it had come from a trusted machine.
func AcceptHeld(aside string) error {
	deliveries, err := deliveryFormat.Load(filepath.Join(aside, heldRecord))
	if err != nil {
		return unlessAbsent(err)
	}
	for _, d := range deliveries {
		if err := d.Dir.merge(d.Files); err != nil {
			return err
		}
	}
	return durable.RemoveAll(filepath.Join(aside, heldDir))
}
