package trust

import (
	"bytes"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// A code is spelt in Crockford's base 32, which has no I, L, O or U.
const (
	codeAlphabet = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"
	codeGroup    = 5
	codeIDLen    = 1 * codeGroup
	codeLen      = 5 * codeGroup // the id, then a secret of 100 bits
	standingLen  = codeLen + 52  // and then the account's id
)

var codeText = base32.NewEncoding(codeAlphabet).WithPadding(base32.NoPadding)

// A Code lets one machine join. The relay sees only its ID, which is
// independent of the secret.
type Code struct {
	ID     string `json:"id"`
	Secret string `json:"secret"`
	// Account is part of a standing code, since nobody is online to name it.
	Account Hash `json:"account,omitzero"`
}

// NewCode returns a random code.
func NewCode() Code {
	random := make([]byte, codeLen)
	rand.Read(random)
	code := codeText.EncodeToString(random)
	return Code{ID: code[:codeIDLen], Secret: code[codeIDLen:codeLen]}
}

// Text spells the code for a person. It is not String, which loggers would call.
func (c Code) Text() string {
	code := []byte(c.ID + c.Secret)
	if c.Standing() {
		code = codeText.AppendEncode(code, c.Account[:])
	}
	return string(bytes.Join(slices.Collect(slices.Chunk(code, codeGroup)), []byte("-")))
}

var lookalikes = strings.NewReplacer("O", "0", "I", "1", "L", "1")

// Spell reads a code or an id as people type or paste it: in any case, with any
// spacing or punctuation, and with O for 0 or I and L for 1.
func Spell(typed string) string {
	return lookalikes.Replace(strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToUpper(r)
		}
		return -1
	}, typed))
}

// ParseCode reads a code, however [Spell] takes it.
func ParseCode(typed string) (Code, error) {
	code := Spell(typed)
	for _, r := range code {
		if !strings.ContainsRune(codeAlphabet, r) {
			return Code{}, fmt.Errorf("a code has no %q in it: check it and type it again", r)
		}
	}
	if len(code) != codeLen && len(code) != standingLen {
		return Code{}, fmt.Errorf("a code has %d letters and digits, or %d if it is a standing one, and this one has %d: check it and type it again",
			codeLen, standingLen, len(code))
	}
	parsed := Code{ID: code[:codeIDLen], Secret: code[codeIDLen:codeLen]}
	_, err := codeText.Decode(parsed.Account[:], []byte(code[codeLen:]))
	return parsed, err
}

// ValidCodeID reports whether id can be the ID of a code.
func ValidCodeID(id string) bool {
	return len(id) == codeIDLen && strings.Trim(id, codeAlphabet) == ""
}

// ErrWrongCode means that the two sides do not hold the same secret, or that
// something was changed on the way between them.
var ErrWrongCode = errors.New("the code is wrong: check it and type it again")

// An Application asks to join. A new machine applies with a roster that holds
// only itself: a relay's code makes that an account, and a machine's code adds
// its one member to the inviter's.
type Application struct {
	CodeID  string `json:"codeId"`
	Machine Key    `json:"machine"`
	Roster  Chain  `json:"roster"`
	Proof   Hash   `json:"proof"`
}

// A Welcome answers an [Application] with the roster that holds the machine.
type Welcome struct {
	Roster Chain `json:"roster"`
	Proof  Hash  `json:"proof"`
}

// Apply makes machine's application.
func (c Code) Apply(machine Key, own Roster) Application {
	return Application{CodeID: c.ID, Machine: machine, Roster: own.Chain(), Proof: c.proof("baton.application.v1", machine, own)}
}

// Applicant verifies an application, and returns the applicant's own roster.
func (c Code) Applicant(a Application) (Roster, error) {
	return c.verify("baton.application.v1", a.Machine, a.Roster, a.Proof)
}

// Welcome makes the answer for a machine that is in the roster.
func (c Code) Welcome(machine Key, roster Roster) Welcome {
	return Welcome{Roster: roster.Chain(), Proof: c.proof("baton.welcome.v1", machine, roster)}
}

// Welcomed verifies the answer to machine's application, and returns its new roster.
func (c Code) Welcomed(machine Key, w Welcome) (Roster, error) {
	return c.verify("baton.welcome.v1", machine, w.Roster, w.Proof)
}

// proof covers the roster's tip, and so every key, name and role in it.
func (c Code) proof(context string, machine Key, roster Roster) Hash {
	return c.derive(context, machine, roster.Account(), roster.Tip())
}

// derive makes a value that only the holders of the secret can.
func (c Code) derive(context string, parts ...any) Hash {
	mac := hmac.New(sha256.New, []byte(c.Secret))
	fmt.Fprintln(mac, append([]any{context, c.ID}, parts...)...)
	return Hash(mac.Sum(nil))
}

func (c Code) verify(context string, machine Key, chain Chain, proof Hash) (Roster, error) {
	roster, err := chain.Verify()
	if err != nil {
		return Roster{}, err
	}
	if want := c.proof(context, machine, roster); !hmac.Equal(proof[:], want[:]) {
		return Roster{}, ErrWrongCode
	}
	return roster, roster.has(machine)
}
