package notice

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"baton/client/relayproto"
	"baton/daemon/protocol"
)

// A Route is one of the two ways out. Each is retried on its own.
type Route string

// The routes.
const (
	ByURL     Route = "url"
	ByCommand Route = "command"
)

func routesOf(to protocol.Notify) (routes []Route) {
	if to.URL != "" {
		routes = append(routes, ByURL)
	}
	if len(to.Command) > 0 {
		routes = append(routes, ByCommand)
	}
	return routes
}

// sendTime bounds one try.
const sendTime = 15 * time.Second

// A payload is a notice as it is sent. One request serves every receiver: Slack reads
// the last three members, and headers have ntfy take the message from it.
type payload struct {
	Notice
	Message string `json:"message"`

	Text   string `json:"text"`
	Markup bool   `json:"mrkdwn"`
	Unfurl bool   `json:"unfurl_links"`
}

// slackText escapes all that Slack could take for a mention or a link.
var slackText = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// A refusal is a failure that another try would not cure.
type refusal struct{ error }

// A pause is a failure that says when to try again.
type pause struct {
	error
	length time.Duration
}

// send makes one try, unless the person has since closed that route.
func send(ctx context.Context, to protocol.Notify, by Route, n Notice) error {
	ctx, cancel := context.WithTimeout(ctx, sendTime)
	defer cancel()
	if !to.Detail {
		n.Detail = ""
	}
	body, _ := json.Marshal(payload{Notice: n, Message: n.message(), Text: slackText.Replace(n.message())}) // it has only plain fields
	switch {
	case by == ByURL && to.URL != "":
		return post(ctx, to.URL, body)
	case by == ByCommand && len(to.Command) > 0:
		return run(ctx, to.Command, n, body)
	}
	return nil
}

// post keeps the URL out of its errors, since the path is a secret.
func post(ctx context.Context, address string, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return refusal{errors.New("the URL is malformed")}
	}
	request.Header = http.Header{"Content-Type": {"application/json"}, "X-Template": {"yes"}, "X-Message": {"{{.message}}"}}
	client, _ := relayproto.NewClient("") // only a CA can be wrong
	response, err := client.Do(request)
	if err != nil {
		if cause, ok := errors.AsType[*url.Error](err); ok {
			err = cause.Err
		}
		return fmt.Errorf("cannot reach %s: %w", request.URL.Host, err)
	}
	defer response.Body.Close()
	if response.StatusCode/100 == 2 {
		return nil
	}
	err = fmt.Errorf("%s answered %q", request.URL.Host, response.Status)
	// Slack names the cause in a word. A longer answer may quote the URL.
	if word, _ := io.ReadAll(io.LimitReader(response.Body, 64)); len(word) > 0 && len(bytes.Trim(word, "abcdefghijklmnopqrstuvwxyz_")) == 0 {
		err = fmt.Errorf("%w (%s)", err, word)
	}
	if code := response.StatusCode; code < 500 && code != http.StatusTooManyRequests && code != http.StatusRequestTimeout {
		return refusal{err}
	}
	seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
	return pause{err, time.Duration(min(seconds, 3600)) * time.Second}
}

// run gives the command the notice on stdin and in variables, where no shell takes it for code.
func run(ctx context.Context, argv []string, n Notice, body []byte) error {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Env = append(cmd.Environ(),
		"BATON_EVENT="+string(n.Event), "BATON_MACHINE="+n.Machine, "BATON_CHAT="+n.Chat, "BATON_MESSAGE="+n.message())
	var stderr firstBytes
	cmd.Stdin, cmd.Stderr = bytes.NewReader(append(body, '\n')), &stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second // for a child that it leaves running with its stderr
	switch err := cmd.Run(); {
	case err == nil, errors.Is(err, exec.ErrWaitDelay):
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("%s did not end within %v", argv[0], sendTime)
	default:
		return errors.New(strings.TrimSuffix(fmt.Sprintf("%s failed: %v: %s", argv[0], err, oneLine(string(stderr))), ": "))
	}
}

// firstBytes keeps the start of what is written to it.
type firstBytes []byte

func (b *firstBytes) Write(p []byte) (int, error) {
	*b = append(*b, p[:min(len(p), maxText-len(*b))]...)
	return len(p), nil
}
