// Package deploy holds the files that run and watch a relay, and only the tests of those files.
package deploy
