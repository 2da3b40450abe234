package main

import (
	"context"
	"fmt"
	"os"
	"strings"
)

// A scene is to package agenttest what a test is. Its failures end [play].
type scene struct {
	ctx      context.Context
	dir      string
	cleanups []func()
}

type sceneFailure struct{ error }

// play runs act, whose scratch folders go into dir, and returns its failure.
func play(ctx context.Context, dir string, act func(*scene)) (err error) {
	s := &scene{ctx: ctx, dir: dir}
	defer func() {
		for i := range s.cleanups {
			s.cleanups[len(s.cleanups)-1-i]()
		}
		switch failure := recover().(type) {
		case nil:
		case sceneFailure:
			err = failure.error
		default:
			panic(failure)
		}
	}()
	act(s)
	return nil
}

func (s *scene) check(err error) {
	if err != nil {
		panic(sceneFailure{err})
	}
}

func (s *scene) Helper()                           {}
func (s *scene) Context() context.Context          { return s.ctx }
func (s *scene) Cleanup(f func())                  { s.cleanups = append(s.cleanups, f) }
func (s *scene) Fatalf(format string, args ...any) { s.check(fmt.Errorf(format, args...)) }
func (s *scene) Fatal(args ...any)                 { s.Fatalf("%s", strings.TrimSpace(fmt.Sprintln(args...))) }

func (s *scene) TempDir() string {
	dir, err := os.MkdirTemp(s.dir, "")
	s.check(err)
	s.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}
