package client

import (
	"fmt"
	"os"
	"path/filepath"

	"baton/daemon/unixsock"
)

// The environment variables that place a machine's state.
const (
	EnvHome   = "BATON_HOME"
	EnvSocket = "ACPMUX_SOCKET"
)

// A Home is the folder that holds one machine's configuration and state.
type Home struct {
	Dir          string // absolute
	Daemon, Link Service

	// Executable is the baton program that a [Service] is started from.
	// The default is the program that is running.
	Executable string
}

// A Service is one of a machine's two background processes.
type Service struct {
	Name   string // the baton command that runs it
	Socket string
	Log    string // takes its output when it is started on demand
}

// FindHome returns the home that the environment names: BATON_HOME or else
// ~/.baton, with the daemon's socket at ACPMUX_SOCKET if that is set.
func FindHome() (Home, error) {
	dir := os.Getenv(EnvHome)
	if dir == "" {
		user, err := os.UserHomeDir()
		if err != nil {
			return Home{}, fmt.Errorf("%w: set it, or set %s", err, EnvHome)
		}
		dir = filepath.Join(user, ".baton")
	}
	home, err := HomeAt(dir)
	if socket := os.Getenv(EnvSocket); socket != "" && err == nil {
		home.Daemon.Socket, err = filepath.Abs(socket)
	}
	return home, err
}

// HomeAt returns the home in dir, which need not exist yet.
func HomeAt(dir string) (home Home, err error) {
	if home.Dir, err = filepath.Abs(dir); err != nil {
		return Home{}, err
	}
	if home.Daemon, err = home.service("daemon"); err != nil {
		return Home{}, err
	}
	home.Link, err = home.service("link")
	return home, err
}

func (h Home) service(name string) (Service, error) {
	socket, err := unixsock.Path(h.Dir, name+".sock")
	return Service{Name: name, Socket: socket, Log: filepath.Join(h.Dir, name+".log")}, err
}

// Worktrees is the folder for the git worktrees of accepted offers.
func (h Home) Worktrees() string { return filepath.Join(h.Dir, "worktrees") }

// Environ returns the variables that make another baton process use this home.
func (h Home) Environ() []string {
	return []string{EnvHome + "=" + h.Dir, EnvSocket + "=" + h.Daemon.Socket}
}
