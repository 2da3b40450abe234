package daemon

import (
	"cmp"
	"slices"

	"baton/daemon/protocol"
)

func (d *Daemon) muxStatus(protocol.Empty) (protocol.MuxStatusResult, error) {
	own, err := d.status(protocol.Empty{})
	status := protocol.MuxStatusResult{
		Version: own.Version, Build: own.Version, PID: own.PID, StartedAt: d.startedAt.UnixMilli(), Ready: true,
		Home: own.Home, UserHome: own.UserHome, Socket: own.Socket, Store: protocol.Store{Mode: "local"},
		Sessions: own.Chats, Harnesses: own.Harnesses, Peers: []protocol.Empty{}, ConfigError: own.ConfigError,
	}
	if cfg, err := d.harnesses.Config(); err == nil {
		status.DefaultHarness, status.PermissionPolicy = cfg.DefaultHarness, cfg.Policy
	}
	for _, c := range d.chats.Opened() {
		if c.Runner.Live() {
			status.LiveAgents++
		}
	}
	return status, err
}

func (d *Daemon) listHarnesses(protocol.Empty) (result protocol.HarnessesResult, _ error) {
	cfg, err := d.harnesses.Config()
	if err != nil {
		return result, err
	}
	result = protocol.HarnessesResult{Harnesses: map[string]protocol.HarnessInfo{}, DefaultHarness: cfg.DefaultHarness, Families: map[string][]string{}}
	for _, name := range cfg.Names() {
		h, unusable := cfg.Harness(name)
		info := protocol.HarnessInfo{
			Argv: h.Argv, Kind: cmp.Or(h.Kind, "acp"), Family: h.Family, Description: h.Description,
			Defaults: protocol.NewOptions{Model: h.Model, Effort: h.Effort, Policy: h.Policy},
		}
		if unusable != nil {
			info.Unavailable = unusable.Error()
		}
		result.Harnesses[name], result.Families[h.Family] = info, append(result.Families[h.Family], name)
	}
	return result, nil
}

// listModels starts no agent. It goes by what each offered in its latest chat.
func (d *Daemon) listModels(protocol.Empty) (result protocol.ModelsResult, _ error) {
	cfg, err := d.harnesses.Config()
	if err != nil {
		return result, err
	}
	result.Harnesses = []protocol.HarnessModels{}
	latest := d.chats.LatestByHarness()
	for _, name := range cfg.Names() {
		h, unusable := cfg.Harness(name)
		if unusable != nil {
			continue
		}
		var models []protocol.Model
		if c := latest[name]; c != nil {
			models = c.About().Offered()
		}
		own := cmp.Or(h.Model, protocol.DefaultModel)
		if len(models) == 0 || h.Model != "" && !slices.ContainsFunc(models, func(m protocol.Model) bool { return m.ID == own }) {
			models = slices.Insert(models, 0, protocol.Model{ID: own, Name: own})
		}
		result.Harnesses = append(result.Harnesses, protocol.HarnessModels{Harness: name, Kind: "acp", IsDefault: name == cfg.DefaultHarness, Models: models})
	}
	return result, nil
}
