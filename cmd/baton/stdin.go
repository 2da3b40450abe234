package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"strings"

	"baton/cmd/baton/internal/terminal"
)

// promptText joins the words of a prompt. A lone "-" stands for stdin.
func (v voice) promptText(ctx context.Context, words []string) (string, error) {
	text := strings.Join(words, " ")
	if text == "-" {
		input, err := interruptible(ctx, func() ([]byte, error) { return io.ReadAll(io.LimitReader(v.stdin, terminal.MaxPrompt+1)) })
		if err != nil {
			return "", err
		} else if len(input) > terminal.MaxPrompt {
			return "", withHint(fmt.Errorf("stdin holds more than %d MiB", terminal.MaxPrompt>>20),
				"save it in the chat's folder, and name the file in the prompt")
		}
		text = strings.TrimRight(strings.TrimPrefix(string(input), "\ufeff"), "\r\n")
	}
	if strings.TrimSpace(text) == "" {
		return "", usagef("the prompt is empty")
	}
	return text, nil
}

// interruptible lets Ctrl-C end the wait for a read, which nothing can cancel.
func interruptible[T any](ctx context.Context, read func() (T, error)) (none T, _ error) {
	var input T
	done := make(chan error, 1)
	go func() {
		var err error
		input, err = read()
		done <- err
	}()
	select {
	case <-ctx.Done():
		return none, ctx.Err()
	case err := <-done:
		return input, err
	}
}

// readCode reads the first line that is not blank.
func (v voice) readCode(ctx context.Context) (string, error) {
	if isTerminal(v.stdin) {
		v.promptf("Code: ")
	}
	return interruptible(ctx, func() (string, error) {
		for lines := bufio.NewScanner(io.LimitReader(v.stdin, 4<<10)); lines.Scan(); {
			if code := strings.TrimSpace(lines.Text()); code != "" {
				return code, nil
			}
		}
		return "", usagef("no code was given: type it when asked, or pass it on stdin")
	})
}

// saysYes reads an answer. Ctrl-C and Ctrl-D say no.
func (v voice) saysYes(ctx context.Context) bool {
	line, _ := interruptible(ctx, func() (string, error) { return bufio.NewReader(v.stdin).ReadString('\n') })
	word := strings.ToLower(strings.TrimSpace(line))
	return word == "y" || word == "yes"
}
