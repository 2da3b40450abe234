# promtool test rules alerts_test.yml
rule_files: [rules.yml, alerts.yml]
evaluation_interval: 15s
group_eval_order: [baton.rules, baton.alerts]

tests:
  - name: a frozen chat pages after five minutes, also while the reporting node changes
    interval: 15s
    input_series:
      - series: baton_oldest_undecided_move_timestamp_seconds{job="baton", instance="a"}
        values: 0x3 60x27 stale # froze at 1m; the node dies at 8m
      - series: baton_oldest_undecided_move_timestamp_seconds{job="baton", instance="b"}
        values: 0x32 60x14 0x20 # takes over one scrape later; the move ends at 12m
    alert_rule_test:
      - {alertname: BatonChatFrozenTooLong, eval_time: 6m}
      - alertname: BatonChatFrozenTooLong
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: baton, severity: critical}
            exp_annotations:
              summary: A chat is frozen and its move is undecided.
              description: Nobody has been able to use the chat for 6m 45s. The relay's dashboard names the machine that is missing.
              runbook_url: docs/monitoring.md#batonchatfrozentoolong
      - {alertname: BatonChatFrozenTooLong, eval_time: 14m}

  - name: failures count over all nodes, and people's own mistakes do not
    interval: 1m
    input_series:
      - {series: 'baton_moves_total{job="baton", instance="a", outcome="landed", reason="none"}', values: 0+1x40}
      - {series: 'baton_moves_total{job="baton", instance="b", outcome="given_back", reason="corrupt"}', values: 0+1x40}
      - {series: 'baton_moves_total{job="mistakes", instance="c", outcome="given_back", reason="folder"}', values: 0+5x40}
      - {series: 'baton_moves_total{job="mistakes", instance="c", outcome="given_back", reason="failed"}', values: 0x40}
      - {series: 'baton_moves_total{job="quiet", instance="d", outcome="given_back", reason="failed"}', values: 0x20 1x20}
    alert_rule_test:
      - {alertname: BatonMovesFailing, eval_time: 4m}
      - alertname: BatonMovesFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: baton, severity: warning}
            exp_annotations:
              summary: Moves are failing.
              description: 50% of the moves of the last 15 minutes failed. Their chats were given back.
              runbook_url: docs/monitoring.md#batonmovesfailing

  - name: one node down warns, and all of them page
    interval: 1m
    input_series:
      - {series: 'up{job="baton", instance="a"}', values: 1 0x30}
      - {series: 'up{job="baton", instance="b"}', values: 1x19 0x10}
    alert_rule_test:
      - {alertname: BatonRelayDown, eval_time: 15m}
      - alertname: BatonRelayNodeDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: baton, instance: a, severity: warning}
            exp_annotations:
              summary: A relay node is down.
              description: a does not answer. The other nodes carry its machines.
              runbook_url: docs/monitoring.md#batonrelaynodedown
      - {alertname: BatonRelayNodeDown, eval_time: 25m}
      - &relay-down
        alertname: BatonRelayDown
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: baton, severity: critical}
            exp_annotations:
              summary: The relay is down.
              description: No node answers, so no chat can move, and a chat that is frozen stays frozen.
              runbook_url: docs/monitoring.md#batonrelaydown

  - name: a relay that service discovery has lost pages too
    interval: 1m
    input_series:
      - {series: 'up{job="other", instance="a"}', values: 1x30}
    alert_rule_test: [*relay-down]

  - name: a store that stays away pages
    interval: 1m
    input_series:
      - {series: 'baton_store_up{job="baton", instance="a"}', values: 1 0 1 1 0x5}
    alert_rule_test:
      - {alertname: BatonStoreUnreachable, eval_time: 3m}
      - alertname: BatonStoreUnreachable
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: baton, instance: a, severity: critical}
            exp_annotations:
              summary: A relay node cannot use its store.
              description: a cannot drive a move, and may not report a frozen chat.
              runbook_url: docs/monitoring.md#batonstoreunreachable

  - name: either limit on parked chats warns, and an unknown limit does not
    interval: 1m
    input_series:
      - {series: 'baton_parked_bytes{job="baton", instance="a"}', values: 500x9 900x20}
      - {series: 'baton_parked_limit_bytes{job="baton", instance="a"}', values: 1000x30}
      - {series: 'baton_parked_fullest_account_bytes{job="baton", instance="a"}', values: 50x9 95x20}
      - {series: 'baton_parked_account_limit_bytes{job="baton", instance="a"}', values: 100x30}
      - {series: 'baton_parked_bytes{job="unlimited", instance="b"}', values: 900x30}
      - {series: 'baton_parked_limit_bytes{job="unlimited", instance="b"}', values: 0x30}
    alert_rule_test:
      - {alertname: BatonParkedStorageNearlyFull, eval_time: 15m}
      - alertname: BatonParkedStorageNearlyFull
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: baton, scope: store, severity: warning}
            exp_annotations:
              summary: Parked storage is nearly full.
              description: Parked chats take 90% of the store's limit. Past it, moves to sleeping machines are refused.
              runbook_url: docs/monitoring.md#batonparkedstoragenearlyfull
          - exp_labels: {job: baton, scope: account, severity: warning}
            exp_annotations:
              summary: Parked storage is nearly full.
              description: Parked chats take 95% of the account's limit. Past it, moves to sleeping machines are refused.
              runbook_url: docs/monitoring.md#batonparkedstoragenearlyfull
