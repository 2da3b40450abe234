package terminal

import (
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

func TestAFormTakesOnlyWhatItsFieldsAllow(t *testing.T) {
	q := question{form: true, fields: fieldsOf(gjson.Parse(`{"required": ["port"], "properties": {
		"db": {"type": "string", "oneOf": [{"const": "pg", "title": "Postgres"}]}, "db_custom": {"type": "string"},
		"checks": {"type": "array", "items": {"enum": ["lint", "race", "fuzz"]}},
		"port": {"type": "integer", "minimum": 1, "maximum": 9},
		"tls": {"type": "boolean", "default": true},
		"note": {"type": "string"}}}`))}
	for _, step := range []struct{ typed, refusal string }{
		{"2 of them", ""},
		{"4", "from 1 to 3"}, {"3, 1 1", ""},
		{"", "needs an answer"}, {"NaN", "a number"}, {"1.5", "whole"}, {"0", "at least 1"}, {"10", "at most 9"}, {" 8 ", ""},
		{"1 2", "from 1 to 2"}, {"", ""},
	} {
		reply, err := q.take(step.typed)
		if reply != nil || (err == nil) != (step.refusal == "") || err != nil && !strings.Contains(err.Error(), step.refusal) {
			t.Fatalf("%q gave %v, %v", step.typed, reply, err)
		}
	}
	reply, err := q.take("")
	if want := `{"checks":["lint","fuzz"],"db_custom":"2 of them","port":8,"tls":true}`; err != nil || string(reply.Answers) != want {
		t.Errorf("got %+v, %v", reply, err)
	}
}
