// Package natstest runs a JetStream cluster of real NATS servers on loopback,
// for tests and benchmarks.
package natstest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// A Cluster is some servers, none of which runs until it is started.
type Cluster struct {
	Servers []*Server
	URL     string // of them all
}

// A Server runs in this process, or as `nats-server -c Config`.
type Server struct {
	Name, URL string
	Config    string // a file
	running   *server.Server
}

// New configures n servers in dir, each with any further settings. One alone is in no cluster.
func New(dir string, n int, settings string) (*Cluster, error) {
	c := new(Cluster)
	addresses := FreeAddresses(2 * n)
	var urls []string
	for i := range n {
		name := fmt.Sprint("nats", i)
		s := &Server{Name: name, URL: "nats://" + addresses[i], Config: filepath.Join(dir, name+".conf")}
		config := fmt.Sprintf("server_name: %s\nlisten: %s\njetstream { store_dir: %q, sync_interval: always }\n%s\n",
			name, addresses[i], filepath.Join(dir, name), settings)
		if n > 1 {
			config += fmt.Sprintf("cluster { name: test, listen: %s, routes: [\"nats://%s\"] }\n",
				addresses[n+i], strings.Join(addresses[n:], `", "nats://`))
		}
		if err := os.WriteFile(s.Config, []byte(config), 0o600); err != nil {
			return nil, err
		}
		c.Servers, urls = append(c.Servers, s), append(urls, s.URL)
	}
	c.URL = strings.Join(urls, ",")
	return c, nil
}

// FreeAddresses returns loopback addresses whose ports are below those that the
// system hands out, so that none is taken while its server restarts.
func FreeAddresses(n int) (addresses []string) {
	for tries := 0; len(addresses) < n; tries++ {
		l, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", 12000+rand.N(20000)))
		if err != nil && tries > 1000 {
			panic(err) // no test can run on this machine
		} else if err == nil {
			defer l.Close() // held, so that it is not drawn twice
			addresses = append(addresses, l.Addr().String())
		}
	}
	return addresses
}

// Start starts every server. It does not wait for a leader.
func (c *Cluster) Start() (err error) {
	for _, s := range c.Servers {
		err = errors.Join(err, s.Start())
	}
	return err
}

// Stop stops every server.
func (c *Cluster) Stop() {
	for _, s := range c.Servers {
		s.Stop()
	}
}

// Wipe deletes all that the servers have stored. They must be stopped.
func (c *Cluster) Wipe() (err error) {
	for _, s := range c.Servers {
		err = errors.Join(err, os.RemoveAll(filepath.Join(filepath.Dir(s.Config), s.Name)))
	}
	return err
}

// Leader returns the running server that leads a stream, or nil.
func (c *Cluster) Leader(stream string) *Server {
	for _, s := range c.Servers {
		if s.running != nil && s.running.JetStreamIsStreamLeader(server.DEFAULT_GLOBAL_ACCOUNT, stream) {
			return s
		}
	}
	return nil
}

// Start starts the server in this process.
func (s *Server) Start() error {
	options, err := server.ProcessConfigFile(s.Config)
	if err != nil {
		return err
	}
	options.NoSigs, options.NoLog = true, true
	if s.running, err = server.NewServer(options); err != nil {
		return err
	}
	s.running.Start()
	if !s.running.ReadyForConnections(time.Minute) {
		return fmt.Errorf("%s did not start", s.Name)
	}
	return nil
}

// Stop stops the server, if it runs.
func (s *Server) Stop() {
	if s.running != nil {
		s.running.Shutdown()
		s.running.WaitForShutdown()
		s.running = nil
	}
}
