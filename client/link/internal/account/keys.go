package account

import (
	"crypto/ed25519"
	"crypto/hpke"

	"baton/client/trust"
	"baton/daemon/durable"
)

var keysFormat = durable.Format[keys]{Name: "baton.link.keys", Version: 1}

// keys are a machine's two private keys, as seeds of 32 bytes.
type keys struct {
	Signing trust.Hash `json:"signing"`
	Sealing trust.Hash `json:"sealing"`
}

// An identity is a machine's keys, ready for use.
type identity struct {
	Signing ed25519.PrivateKey
	Sealing hpke.PrivateKey
	Key     trust.Key
}

func (k keys) identity() identity {
	signing := ed25519.NewKeyFromSeed(k.Signing[:])
	sealing, _ := hpke.MLKEM768X25519().NewPrivateKey(k.Sealing[:]) // any 32 bytes are a key
	return identity{signing, sealing, trust.KeyOf(signing)}
}
