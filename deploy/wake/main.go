// Wake is an example of a handler for the relay's --wake-url. It runs one account's
// cloud machine, with a command that lasts for as long as the machine does:
//
//	wake -account ID -token-file token docker run --rm -v cloud:/home/node ... baton-cloud --idle-exit 15m
package main

import (
	"crypto/subtle"
	"encoding/json"
	"flag"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"time"
)

func main() {
	listen := flag.String("listen", "127.0.0.1:7430", "the `ADDRESS` to serve")
	account := flag.String("account", "", "the `ID` of the account, from `baton relay accounts --json`")
	machine := flag.String("machine", "cloud", "the machine's `NAME`")
	tokenFile := flag.String("token-file", "", "the `FILE` that the relay has as --wake-token-file")
	flag.Parse()
	secret, err := os.ReadFile(*tokenFile)
	token := strings.TrimSpace(string(secret))
	if err != nil || token == "" || *account == "" || flag.NArg() == 0 {
		log.Fatal("usage: wake -account ID -token-file FILE [-machine NAME] [-listen ADDRESS] COMMAND...")
	}
	listener, err := net.Listen("tcp", *listen)
	if err != nil {
		log.Fatal(err)
	}
	log.Printf("listening on http://%s", listener.Addr())

	var running atomic.Bool
	due := make(chan struct{}, 1)
	go func() {
		for range due {
			running.Store(true)
			cmd := exec.Command(flag.Arg(0), flag.Args()[1:]...)
			cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
			log.Print("starting the machine")
			if err := cmd.Run(); err != nil {
				log.Printf("the machine has failed: %v", err)
			} else {
				log.Print("the machine has stopped")
			}
			running.Store(false)
		}
	}()

	handle := func(w http.ResponseWriter, r *http.Request) {
		var call struct {
			Account, Machine, Key string
			Attempt               int
		}
		switch {
		case subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) != 1:
			w.WriteHeader(http.StatusUnauthorized)
		case json.NewDecoder(r.Body).Decode(&call) != nil:
			w.WriteHeader(http.StatusBadRequest)
		case call.Account != *account || call.Key != "" && call.Machine != *machine: // with no key, any machine will do
			w.WriteHeader(http.StatusNotFound)
		// The relay repeats its call during a boot. But a first call finds a running machine only on its way down.
		case !running.Load() || call.Attempt == 1:
			select {
			case due <- struct{}{}:
			default:
			}
		}
	}
	log.Fatal((&http.Server{Handler: http.HandlerFunc(handle), ReadTimeout: 10 * time.Second}).Serve(listener))
}
