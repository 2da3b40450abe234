package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"golang.org/x/term"

	"baton/cmd/baton/internal/terminal"
)

// promptText joins the words of a prompt. A lone "-" stands for stdin.
func (v voice) promptText(ctx context.Context, words []string) (string, error) {
	text := strings.Join(words, " ")
	if text == "-" {
		input, err := io.ReadAll(io.LimitReader(v.input(ctx), terminal.MaxPrompt+1))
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

// input is stdin, in a form that lets Ctrl-C end the wait for a read.
func (v voice) input(ctx context.Context) io.Reader {
	r, w := io.Pipe()
	context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })
	go func() {
		_, err := io.Copy(w, v.stdin)
		w.CloseWithError(err)
	}()
	return r
}

// readCode reads the first line that is not blank.
func (v voice) readCode(ctx context.Context) (string, error) {
	if isTerminal(v.stdin) {
		v.promptf("Code: ")
	}
	for lines := bufio.NewScanner(io.LimitReader(v.input(ctx), 4<<10)); lines.Scan(); {
		if code := strings.TrimSpace(lines.Text()); code != "" {
			return code, nil
		}
	}
	return "", cmp.Or(ctx.Err(), usagef("no code was given: type it when asked, or pass it on stdin"))
}

// readHidden reads a line from the terminal without showing it.
func (v voice) readHidden(ctx context.Context, prompt string) (string, error) {
	fd := int(v.stdin.Fd())
	before, err := term.GetState(fd)
	if err != nil {
		return "", err
	}
	v.promptf("%s", prompt)
	defer v.sayf("")
	var line []byte
	read := make(chan error, 1)
	go func() {
		var err error
		line, err = term.ReadPassword(fd)
		read <- err
	}()
	select {
	case err := <-read:
		return string(line), err
	case <-ctx.Done():
		return "", cmp.Or(term.Restore(fd, before), ctx.Err())
	}
}

// saysYes reads an answer. Ctrl-C and Ctrl-D say no.
func (v voice) saysYes(ctx context.Context) bool {
	line, _ := bufio.NewReader(v.input(ctx)).ReadString('\n')
	word := strings.ToLower(strings.TrimSpace(line))
	return word == "y" || word == "yes"
}
