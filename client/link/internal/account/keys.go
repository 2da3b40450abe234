package account

import (
	"crypto/ed25519"
	"crypto/hpke"
	"crypto/rand"

	"baton/client/trust"
	"baton/daemon/durable"
)

var keysFormat = durable.Format[keys]{Name: "baton.link.keys", Version: 1}

// keys are a machine's two private keys, as seeds of 32 bytes.
type keys struct {
	Signing trust.Hash `json:"signing"`
	Sealing trust.Hash `json:"sealing"`
}

func newKeys() (k keys) {
	rand.Read(k.Signing[:])
	rand.Read(k.Sealing[:])
	return k
}

// An identity is a machine's keys, ready for use.
type identity struct {
	Signing ed25519.PrivateKey
	Sealing hpke.PrivateKey
	Key     trust.Key
}

func (k keys) identity() (identity, error) {
	signing := ed25519.NewKeyFromSeed(k.Signing[:])
	sealing, err := hpke.MLKEM768X25519().NewPrivateKey(k.Sealing[:])
	return identity{signing, sealing, trust.KeyOf(signing)}, err
}
