package terminal

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// A field is one question of an agent's form, as ACP's elicitation describes it.
type field struct {
	key      string
	schema   gjson.Result
	required bool
	choices  []choice
	other    string // the key that takes the person's own words in place of a choice
}

// A choice is a value that a number picks.
type choice struct {
	value       json.RawMessage
	name, about string
}

// answers are the members of a form's answer.
type answers map[string]json.RawMessage

func fieldsOf(schema gjson.Result) (fields []field) {
	required := decode[[]string](json.RawMessage(schema.Get("required").Raw))
	for key, property := range schema.Get("properties").ForEach {
		// Claude follows each choice with a field for another answer. The two are one question.
		if last := len(fields) - 1; last >= 0 && key.Str == fields[last].key+"_custom" && !fields[last].required {
			fields[last].other = key.Str
			continue
		}
		fields = append(fields, field{key: key.Str, schema: property, required: slices.Contains(required, key.Str), choices: choicesOf(property)})
	}
	return fields
}

func choicesOf(schema gjson.Result) (choices []choice) {
	switch schema.Get("type").Str {
	case "boolean":
		return []choice{{value: []byte("true"), name: "Yes"}, {value: []byte("false"), name: "No"}}
	case "array":
		schema = schema.Get("items")
	}
	for _, o := range slices.Concat(schema.Get("oneOf").Array(), schema.Get("anyOf").Array()) {
		value := o.Get("const")
		choices = append(choices, choice{[]byte(value.Raw), cmp.Or(o.Get("title").Str, value.String()), o.Get("description").Str})
	}
	for _, value := range schema.Get("enum").Array() {
		choices = append(choices, choice{value: []byte(value.Raw), name: value.String()})
	}
	return choices
}

func (f field) title() string { return OneLine(cmp.Or(f.schema.Get("title").Str, f.key)) }

func (f field) several() bool { return f.schema.Get("type").Str == "array" }

// secret is Codex's mark, since ACP has none.
func (f field) secret() bool { return f.schema.Get("_meta.codex.isSecret").Bool() }

// how says what kind of answer the field takes.
func (f field) how() string {
	how := "type your answer"
	switch {
	case f.several():
		how = "type numbers"
	case f.choices != nil:
		how = "type a number"
	}
	if f.other != "" {
		how += " or your words"
	}
	return how + ", then Enter"
}

// fill adds what the person typed to the answers. No text takes the default, or leaves the field out.
func (f field) fill(to answers, text string) error {
	picked, kind := f.pick(text), f.schema.Get("type").Str
	switch preset := f.schema.Get("default"); {
	case text == "" && preset.Exists():
		to[f.key] = json.RawMessage(preset.Raw)
	case text == "" && f.required:
		return errors.New("this question needs an answer: " + f.how())
	case text == "":
	case picked != nil && f.several():
		to[f.key] = encode(picked)
	case len(picked) == 1:
		to[f.key] = picked[0]
	case f.other != "":
		to[f.other] = encode(text)
	case f.choices != nil:
		return fmt.Errorf("answer with a number from 1 to %d", len(f.choices))
	case kind == "number" || kind == "integer":
		return f.fillNumber(to, text, kind)
	default:
		to[f.key] = encode(text)
	}
	return nil
}

func (f field) fillNumber(to answers, text, kind string) error {
	var n float64
	switch low, high := f.schema.Get("minimum"), f.schema.Get("maximum"); {
	case json.Unmarshal([]byte(text), &n) != nil || text == "null":
		return errors.New("answer with a number")
	case kind == "integer" && n != math.Trunc(n):
		return errors.New("answer with a whole number")
	case low.Exists() && n < low.Num:
		return errors.New("answer with at least " + low.Raw)
	case high.Exists() && n > high.Num:
		return errors.New("answer with at most " + high.Raw)
	}
	to[f.key] = json.RawMessage(text)
	return nil
}

// pick returns the values that a list of numbers names, or nil if text is anything else.
func (f field) pick(text string) (values []json.RawMessage) {
	numbers := strings.Fields(strings.ReplaceAll(text, ",", " "))
	slices.Sort(numbers)
	for _, number := range slices.Compact(numbers) {
		i, ok := numbered(number, len(f.choices))
		if !ok {
			return nil
		}
		values = append(values, f.choices[i].value)
	}
	return values
}

// given is the field's answer as the person would say it.
func (f field) given(all answers) string {
	var parts []string
	for _, value := range slices.Concat(gjson.ParseBytes(all[f.key]).Array(), gjson.ParseBytes(all[f.other]).Array()) {
		part := value.String()
		if i := slices.IndexFunc(f.choices, func(c choice) bool { return string(c.value) == value.Raw }); i >= 0 {
			part = f.choices[i].name
		} else if f.secret() {
			part = "(hidden)"
		}
		parts = append(parts, OneLine(part))
	}
	return cmp.Or(strings.Join(parts, ", "), "no answer")
}

// numbered returns the index that a number from 1 to n stands for.
func numbered(number string, n int) (int, bool) {
	i, err := strconv.Atoi(number)
	return i - 1, err == nil && i >= 1 && i <= n
}
