package terminal

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"baton/daemon/protocol"
)

// A setting is an agent's mode or model, with the values that it offers.
type setting struct {
	name, current string
	values        []suggestion
}

func modeOf(chat protocol.Detail) setting {
	return settingOf(chat, "mode", chat.CurrentModeID, chat.Modes, "availableModes")
}

func modelOf(chat protocol.Detail) setting {
	return settingOf(chat, "model", chat.Model, chat.Models, "availableModels")
}

// settingOf reads the config option of that category, or else ACP's older list.
func settingOf(chat protocol.Detail, name string, current *string, state json.RawMessage, list string) setting {
	s := setting{name: name, current: *cmp.Or(current, new(""))}
	values := gjson.GetBytes(chat.ConfigOptions, `#(category=="`+name+`").options`)
	if !values.IsArray() {
		values = gjson.GetBytes(state, list)
	}
	for _, entry := range values.Array() {
		for _, v := range entry.Get("options").Array() {
			s.add(v)
		}
		s.add(entry)
	}
	return s
}

func (s *setting) add(v gjson.Result) {
	if id := cmp.Or(v.Get("value").Str, v.Get("modelId").Str, v.Get("id").Str); id != "" { // a group has none
		s.values = append(s.values, suggestion{id, cmp.Or(v.Get("description").Str, v.Get("name").Str)})
	}
}

// change sets a value, which may be one that the agent takes but does not list. With none it lists them.
func (s setting) change(word string, set func(value string) error) (notice string, err error) {
	if word == "" {
		lines := []string{fmt.Sprintf("The %s is %s.", s.name, OneLine(cmp.Or(s.current, "the agent's default")))}
		for _, v := range s.values {
			lines = append(lines, "- "+strings.TrimSuffix(OneLine("/"+s.name+" "+v.word+": "+v.about), ": "))
		}
		return strings.Join(lines, "\n"), nil
	}
	if err := set(word); err != nil {
		return "", fmt.Errorf("%s; /%s lists the choices", errorText(err), s.name)
	}
	return fmt.Sprintf("The %s is now %s.", s.name, OneLine(word)), nil
}
