package config

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"baton/daemon/internal/agent"
	"baton/daemon/protocol"
)

// A fault is a mistake at some byte of the file.
type fault struct {
	offset int
	cause  string
}

func faultAt(value gjson.Result, format string, args ...any) *fault {
	return &fault{value.Index, fmt.Sprintf(format, args...)}
}

type file struct {
	Harnesses      map[string]Harness `json:"harnesses"`
	Agents         map[string]Harness `json:"agents"`
	DefaultHarness string             `json:"defaultHarness"`
	DefaultAgent   string             `json:"defaultAgent"`
	Policy         protocol.Policy    `json:"permissionPolicy"`
	Roots          []string           `json:"roots"`
	Offers         *bool              `json:"offers"`
	Notify         protocol.Notify    `json:"notify"`
	IdleTimeout    string             `json:"idleTimeout"`
	SetupTimeout   string             `json:"setupTimeout"`
}

// The members that an object may have. Those that the types above lack are
// acpmux's, and are accepted so that one file serves both programs.
const (
	fileMembers    = "harnesses defaultHarness permissionPolicy roots idleTimeout setupTimeout offers notify agents defaultAgent store"
	harnessMembers = "argv env family model effort policy description kind models fallback"
)

func parse(data []byte, home string, env []string) (*Config, *fault) {
	var f file
	// An editor empties the file as it saves, and the defaults may allow more than the file does.
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, &fault{0, "the file has no settings: write {} in it for the defaults, or delete it"}
	}
	if err := json.Unmarshal(data, &f); err != nil {
		return nil, explain(err)
	}
	root := gjson.ParseBytes(data)
	if fault := checkMembers(root, fileMembers); fault != nil {
		return nil, fault
	}
	userHome := agent.Getenv(env, "HOME")
	c := &Config{Harnesses: map[string]Harness{}, DefaultHarness: cmp.Or(f.DefaultHarness, f.DefaultAgent)}
	for member, harnesses := range map[string]map[string]Harness{"agents": f.Agents, "harnesses": f.Harnesses} {
		for name, h := range harnesses {
			if fault := h.complete(name, root.Get(member).Get(gjson.Escape(name)), userHome); fault != nil {
				return nil, fault
			}
			if _, newer := f.Harnesses[name]; !newer || member == "harnesses" {
				c.Harnesses[name] = h
			}
		}
	}
	if len(c.Harnesses) == 0 {
		c.discover(env)
	} else if _, ok := c.Harnesses[c.DefaultHarness]; !ok && c.DefaultHarness != "" {
		return nil, faultAt(root.Get("defaultHarness"), "the default harness %q is not one of %s",
			c.DefaultHarness, strings.Join(c.Names(), ", "))
	}
	c.DefaultHarness = cmp.Or(c.DefaultHarness, c.preferred())

	c.Offers = *cmp.Or(f.Offers, new(agent.Getenv(env, "ACPMUX_OFFER_TOOLS") == "1"))

	var err error
	if c.Policy, err = cmp.Or(f.Policy, protocol.PolicyAsk).Canonical(); err != nil {
		return nil, faultAt(root.Get("permissionPolicy"), "%v", err)
	}
	if c.IdleTimeout, err = time.ParseDuration(cmp.Or(f.IdleTimeout, "10m")); err != nil || c.IdleTimeout < 0 {
		return nil, faultAt(root.Get("idleTimeout"), `"idleTimeout" must be a time such as "90s" or "10m", or "0" for never`)
	}
	if c.SetupTimeout, err = time.ParseDuration(cmp.Or(f.SetupTimeout, "15m")); err != nil || c.SetupTimeout <= 0 {
		return nil, faultAt(root.Get("setupTimeout"), `"setupTimeout" must be a time such as "90s" or "1h"`)
	}
	c.Notify = f.Notify
	if fault := completeNotify(c.Notify, root.Get("notify"), userHome); fault != nil {
		return nil, fault
	}
	if f.Roots == nil && filepath.IsAbs(userHome) {
		f.Roots = []string{userHome}
	}
	for _, dir := range f.Roots {
		dir = expand(dir, userHome)
		if !filepath.IsAbs(dir) {
			return nil, faultAt(root.Get("roots"), "the root %q must be an absolute path, or start with ~/", dir)
		}
		c.Roots = append(c.Roots, filepath.Clean(dir))
	}
	c.Roots = append(c.Roots, filepath.Join(home, protocol.WorkspacesDir))
	return c, nil
}

// complete checks a harness and fills in what it leaves out.
func (h *Harness) complete(name string, at gjson.Result, userHome string) *fault {
	if fault := checkMembers(at, harnessMembers); fault != nil {
		return fault
	}
	if len(h.Argv) == 0 || h.Argv[0] == "" {
		return faultAt(at, `harness %q needs "argv", the agent's command as a list of strings`, name)
	}
	h.Argv[0] = expand(h.Argv[0], userHome)
	if strings.Contains(h.Argv[0], "/") && !filepath.IsAbs(h.Argv[0]) {
		return faultAt(at.Get("argv"), "the program %q must be a name in PATH or an absolute path", h.Argv[0])
	}
	var err error
	if h.Policy, err = h.Policy.Canonical(); err != nil {
		return faultAt(at.Get("policy"), "%v", err)
	}
	h.Family = cmp.Or(h.Family, familyOf(name, h.Argv))
	return nil
}

// completeNotify does not quote the URL, which is a secret.
func completeNotify(n protocol.Notify, at gjson.Result, userHome string) *fault {
	if u, err := url.Parse(n.URL); n.URL != "" && (err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https") {
		return faultAt(at.Get("url"), `the "url" of "notify" must look like https://ntfy.sh/TOPIC`)
	}
	if len(n.Command) > 0 {
		n.Command[0] = expand(n.Command[0], userHome)
	}
	return checkMembers(at, "url command detail")
}

// checkMembers refuses unknown and repeated names, since a misspelt or second
// "roots" or "policy" would silently allow more than the person meant.
func checkMembers(object gjson.Result, allowed string) *fault {
	names, seen := strings.Fields(allowed), map[string]bool{}
	for key, value := range object.ForEach {
		switch {
		case !object.IsObject(), strings.HasPrefix(key.Str, "$"):
		case !slices.Contains(names, key.Str):
			return faultAt(value, "unknown setting %q: expected one of %s", key.Str, strings.Join(names, ", "))
		case seen[key.Str]:
			return faultAt(value, "%q is set twice: keep one", key.Str)
		}
		seen[key.Str] = true
	}
	return nil
}

func explain(err error) *fault {
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return &fault{
			max(int(syntax.Offset)-1, 0), err.Error() + ` (the file must be JSON, saved as plain UTF-8 text with "straight" quotes)`,
		}
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return &fault{int(wrong.Offset), fmt.Sprintf("%q cannot be a JSON %s", cmp.Or(wrong.Field, File), wrong.Value)}
	}
	return &fault{0, err.Error()}
}

func expand(path, userHome string) string {
	if rest, ok := strings.CutPrefix(path+"/", "~/"); ok && userHome != "" {
		return filepath.Join(userHome, rest)
	}
	return path
}
