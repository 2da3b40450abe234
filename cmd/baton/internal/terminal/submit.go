package terminal

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"baton/daemon/protocol"
)

// images are those that the editor's text would send along.
type images struct {
	text  string
	paths []string
}

func (s *screen) findImages() {
	if text := s.composer.area.Value(); text != s.images.text {
		s.images = images{text: text}
		// The person must see the path that sends a file, so a paste that stands as a label names none.
		if gjson.GetBytes(s.chat.AgentCapabilities, "promptCapabilities.image").Bool() {
			s.images.paths = imagesIn(text)
		}
	}
}

// submit acts on the editor's text. With steer, a prompt joins the running turn if the agent can take it.
func (s *screen) submit(steer bool) {
	s.menu.close()
	text := s.composer.text()
	name, arg := splitCommand(text)
	work := s.command(text)
	if work == nil && s.keys.answers(text) && !steer && !isCommand(name) {
		work = s.command("/answer " + text)
	}
	switch {
	case work != nil:
		s.composer.submit()
		s.do(work, s.report)
	case name == "", name == "/steer" && arg == "":
	case name == "/quit":
		s.composer.submit()
		s.leave()
	case name == "/open" && (arg == "" || arg == interruptFlag):
		s.composer.submit()
		s.open(arg != "")
	case name == "/open":
		s.report("", errors.New("/open takes nothing but --interrupt"))
	case name == "/move":
		s.composer.submit()
		s.move(strings.Fields(arg))
	case name == "/help":
		s.composer.submit()
		s.page.note(rolePlan, keyHelp+"\n\n"+help(slices.Concat(screenCommands, commands)))
	case s.daemon.Client == nil:
		s.report("", errDaemonAway)
	case len(text) > MaxPrompt:
		s.report("", fmt.Errorf("a prompt may hold %d MiB: save the text in the chat's folder, and name the file", MaxPrompt>>20))
	case name == "/steer":
		s.composer.submit()
		s.send(arg, true)
	default:
		s.send(s.composer.submit(), steer)
	}
}

func isCommand(name string) bool {
	return slices.ContainsFunc(slices.Concat(screenCommands, commands), func(c usage) bool { return c.name == name })
}

func (s *screen) send(text string, steer bool) {
	c, params, paths := s.daemon, protocol.PromptParams{SessionID: s.chat.SessionID}, s.images.paths
	id := rand.Text()
	if text == s.unsure.text {
		id, s.unsure.text = s.unsure.id, ""
	}
	params.Meta.Acpmux = protocol.PromptOptions{PromptID: id, Steer: steer}
	s.do(func(ctx context.Context) (_ string, err error) {
		if params.Prompt, err = withImages(text, paths); err == nil {
			_, err = c.SendPrompt(ctx, params)
		}
		return "", err
	}, func(_ string, err error) {
		if err == nil {
			s.composer.remember(text)
			return
		}
		if errors.Is(err, protocol.ErrClosed) {
			s.unsure.text, s.unsure.id = text, id
		}
		s.report("", fmt.Errorf("not sent: %s", errorText(err)))
		s.composer.setText(strings.TrimSuffix(text+"\n"+s.composer.text(), "\n"))
	})
}
