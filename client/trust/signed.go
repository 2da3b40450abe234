// Package trust owns what the machines of an account sign, and how it is
// verified: the roster, pairing, and the order, release and receipt of a move.
//
// It holds no private key and opens nothing sealed, so the relay may use it.
package trust

import (
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
)

// text spells keys and hashes so that they fit in file names and NATS subjects.
var text = base64.RawURLEncoding.Strict()

// A Key is a machine's public signing key, and its identity.
type Key [ed25519.PublicKeySize]byte

// KeyOf returns the identity that goes with a private key.
func KeyOf(private ed25519.PrivateKey) Key { return Key(private.Public().(ed25519.PublicKey)) }

func (k Key) String() string { return Hash(k).String() }

// MarshalText implements [encoding.TextMarshaler].
func (k Key) MarshalText() ([]byte, error) { return Hash(k).MarshalText() }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (k *Key) UnmarshalText(b []byte) error { return (*Hash)(k).UnmarshalText(b) }

// A Hash is a SHA-256 sum.
type Hash [32]byte

func (h Hash) String() string { return text.EncodeToString(h[:]) }

// MarshalText implements [encoding.TextMarshaler].
func (h Hash) MarshalText() ([]byte, error) { return text.AppendEncode(nil, h[:]), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (h *Hash) UnmarshalText(b []byte) error {
	raw, err := text.AppendDecode(nil, b)
	if err != nil || len(raw) != len(h) {
		return errors.New("not a key or hash")
	}
	*h = Hash(raw)
	return nil
}

// A Statement is something that a machine can sign. Its context is signed with
// it, so that no statement can pass for one of another kind or version.
type Statement interface {
	Context() string
}

// Signed is a statement with its signature. The body is kept as the signed
// text, because JSON that is decoded and encoded again may change.
type Signed[T Statement] struct {
	Body      string `json:"body"`
	Signer    Key    `json:"signer"`
	Signature []byte `json:"signature"`
}

// Sign signs a statement.
func Sign[T Statement](key ed25519.PrivateKey, statement T) Signed[T] {
	body, err := json.Marshal(statement)
	if err != nil {
		panic(fmt.Sprintf("trust: %T does not encode: %v", statement, err))
	}
	s := Signed[T]{Body: string(body), Signer: KeyOf(key)}
	s.Signature = ed25519.Sign(key, s.message())
	return s
}

// Equal reports whether the same key says the same in both. It checks no signature.
func (s Signed[T]) Equal(other Signed[T]) bool {
	return s.Body == other.Body && s.Signer == other.Signer
}

func (s Signed[T]) message() []byte {
	var statement T
	return []byte(statement.Context() + "\x00" + s.Body)
}

// Open returns the statement if Signer signed it. Whether Signer may say such a
// thing is for a [Roster] to tell.
func (s Signed[T]) Open() (statement T, err error) {
	if !ed25519.Verify(s.Signer[:], s.message(), s.Signature) {
		return statement, fmt.Errorf("bad signature on %s", statement.Context())
	}
	if err := json.Unmarshal([]byte(s.Body), &statement); err != nil {
		return statement, fmt.Errorf("unreadable %s: %w", statement.Context(), err)
	}
	return statement, nil
}
