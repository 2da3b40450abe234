package bundle

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"baton/daemon/internal/agentstore"
	"baton/daemon/protocol"
)

func TestSessionFileIsAsAcpmuxRequires(t *testing.T) {
	dir := t.TempDir()
	if _, err := Describe(dir, Chat{ID: "c"}, protocol.Summary{}, nil, agentstore.Export{}); err != nil {
		t.Fatal(err)
	}
	data, err := readDescription(filepath.Join(dir, SessionFile))
	if err != nil {
		t.Fatal(err)
	}
	for name := range strings.FieldsSeq("schema id name harness cwd status createdAt updatedAt lastSeq eventCount turnCount remoteOrigin") {
		if gjson.GetBytes(data, name).Type == gjson.Null {
			t.Errorf("%s is missing or null in %s", name, data)
		}
	}
}

const acpmuxSession = `{"schema":"acpmux.session.v1","id":"c","name":"n","harness":"h","cwd":"/w","status":"ready","createdAt":1,"updatedAt":2,
	"agentSessionId":null,"permissionPolicy":"accept-edits","modelRequest":"large","modes":{"currentModeId":"plan"},"configOptions":null,"tags":{}}`

func TestSettingsOfAnotherDaemonsChat(t *testing.T) {
	s, err := parseSession([]byte(acpmuxSession))
	settings, _ := json.Marshal(s.Settings)
	if err != nil || string(settings) != `{"mode":"plan","model":"large"}` || s.Policy != protocol.PolicyApproveEdits {
		t.Errorf("got %s, the policy %s and the error %v", settings, s.Policy, err)
	}
}

func FuzzParseSession(f *testing.F) {
	f.Add([]byte(acpmuxSession))
	f.Fuzz(func(t *testing.T, data []byte) {
		if s, err := parseSession(data); err == nil {
			if _, err := json.Marshal(s); err != nil || filepath.Dir(filepath.Join("/sessions", s.ID)) != "/sessions" {
				t.Errorf("accepted the id %q, or cannot store the chat: %v", s.ID, err)
			}
		}
	})
}

func FuzzParseManifest(f *testing.F) {
	f.Add([]byte(`{"schema":"acpmux.transfer.v1","transferId":"m","sessionId":"c","files":[{"path":"events/000001.ndjson","size":1},{"path":"a","size":0,"local":"/x"}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := ParseManifest(data)
		if err != nil {
			return
		}
		for _, file := range m.Files {
			if _, found := Find(m.Files, file.Path); !found || !filepath.IsLocal(file.Path) || file.Local != "" || file.Size < 0 ||
				file.Size > protocol.MaxBundleBytes {
				t.Errorf("accepted %+v", file)
			}
		}
	})
}
