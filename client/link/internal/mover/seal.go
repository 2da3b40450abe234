package mover

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/hpke"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/klauspost/compress/zstd"

	"baton/client/move"
	"baton/client/trust"
)

// A secret is the root of one move's keys. The order seals it to both ends, so
// only they and the machine that ordered the move can read or write under it.
type secret []byte

func newSecret() secret {
	s := make(secret, 32)
	rand.Read(s)
	return s
}

func secretInfo(m trust.Move) []byte {
	return fmt.Appendln(nil, "baton.secret.v1", m.Account, m.ID, m.Source, m.Target)
}

func (s secret) sealFor(machine trust.Machine, m trust.Move) ([]byte, error) {
	public, err := hpke.MLKEM768X25519().NewPublicKey(machine.SealKey)
	if err != nil {
		return nil, err
	}
	return hpke.Seal(public, hpke.HKDFSHA256(), hpke.AES256GCM(), secretInfo(m), s)
}

func openSecret(key hpke.PrivateKey, sealed []byte, m trust.Move) (secret, error) {
	return hpke.Open(key, hpke.HKDFSHA256(), hpke.AES256GCM(), secretInfo(m), sealed)
}

// A purpose separates the keys of a move, so that nothing sealed can pass for something else.
type purpose string

const (
	forTerms       purpose = "terms"
	forDescription purpose = "description"
	forInventory   purpose = "inventory"
	forPages       purpose = "pages"
	forRefusal     purpose = "refusal"
	forReceipt     purpose = "landing" // part of the key, so it cannot change
	forReport      purpose = "report"
	forDigest      purpose = "digest"
	forFreeze      purpose = "freeze"
)

func (s secret) key(p purpose) []byte {
	key, err := hkdf.Key(sha256.New, s, nil, "baton.move.v1 "+string(p), 32)
	if err != nil {
		panic(err) // only a length that HKDF cannot make fails
	}
	return key
}

func (s secret) cipher(p purpose) cipher.AEAD {
	block, _ := aes.NewCipher(s.key(p))            // the key has a valid length
	aead, _ := cipher.NewGCMWithRandomNonce(block) // and the block is AES
	return aead
}

// errUnsealed means that sealed bytes were changed, or belong somewhere else.
var errUnsealed = move.ReasonCorrupt.Refuse("what the relay delivered is not what the other machine sealed")

// pagePlace binds a page to its pass and position. The key binds it to the move.
func pagePlace(p move.Page) []byte { return fmt.Appendf(nil, "%q %d %t", p.Pass, p.Index, p.Last) }

func sealPage(aead cipher.AEAD, p move.Page, plain []byte) move.Page {
	p.Data = aead.Seal(nil, nil, plain, pagePlace(p))
	return p
}

func openPage(aead cipher.AEAD, p move.Page) ([]byte, error) {
	plain, err := aead.Open(nil, nil, p.Data, pagePlace(p))
	if err != nil {
		return nil, errUnsealed
	}
	return plain, nil
}

// maxSealed bounds a sealed value once it is decompressed.
const maxSealed = 16 << 20

// Lists of 10,000 files fit in a frame only when compressed.
// Both are made on first use, which most commands never reach, and fail only on bad options.
var (
	compressor = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1),
			zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(128<<10))
		return e
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxSealed))
		return d
	})
)

// seal encodes and seals one of the mover's own types.
func (s secret) seal(p purpose, v any) []byte {
	text, err := json.Marshal(v)
	if err != nil {
		panic(fmt.Sprintf("mover: %T does not encode: %v", v, err))
	}
	return s.cipher(p).Seal(nil, nil, compressor().EncodeAll(text, nil), nil)
}

func (s secret) open(p purpose, sealed []byte, v any) error {
	compressed, err := s.cipher(p).Open(nil, nil, sealed, nil)
	if err != nil {
		return errUnsealed
	}
	text, err := decompressor().DecodeAll(compressed, nil)
	if errors.Is(err, zstd.ErrDecoderSizeExceeded) {
		return move.ReasonSize.Refuse("the other machine's %s is past the limit of %d bytes", p, maxSealed)
	}
	if err == nil {
		err = json.Unmarshal(text, v)
	}
	if err != nil {
		return move.ReasonCorrupt.Refuse("the other machine's %s is unreadable: %v", p, err)
	}
	return nil
}

// explain returns the words of a refusal that came through the relay.
func (s secret) explain(why *move.Refusal) (text string) {
	if s.open(forRefusal, why.Sealed, &text) == nil {
		return text
	}
	if why.Text != "" {
		return "the relay says: " + why.Text
	}
	return why.Error()
}
