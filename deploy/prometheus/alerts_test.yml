# promtool test rules alerts_test.yml
rule_files: [rules.yml, alerts.yml]
evaluation_interval: 15s
group_eval_order: [baton.rules, baton.alerts]

tests:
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

  - name: a problem alerts at level 2 on any node, once it has lasted
    interval: 1m
    input_series:
      - {series: 'baton_problem_level{job="baton", instance="a", problem="store_lost"}', values: 1x14 2x20}
      - {series: 'baton_problem_level{job="baton", instance="a", problem="store_unreachable"}', values: 1x14 2x20}
      - {series: 'baton_problem_level{job="baton", instance="a", problem="chat_frozen"}', values: 1x14 2x20}
      - {series: 'baton_problem_level{job="baton", instance="a", problem="moves_failing"}', values: 1x14 2x20}
      - {series: 'baton_problem_level{job="baton", instance="a", problem="wakes_failing"}', values: 1x14 2x20}
      - {series: 'baton_problem_level{job="baton", instance="a", problem="store_full"}', values: 1x14 2x20}
      - {series: 'baton_problem_level{job="baton", instance="a", problem="account_full"}', values: 1x14 2x20}
      - {series: 'baton_problem_level{job="baton", instance="a", problem="clients_outdated"}', values: 1x14 2x20}
      - {series: 'baton_problem_level{job="baton", instance="a", problem="standbys_failing"}', values: 1x14 2x20}
      - {series: 'baton_problem_level{job="baton", instance="b", problem="chat_frozen"}', values: 0x35}
      - {series: 'baton_problem_level{job="baton", instance="b", problem="moves_failing"}', values: 1x14 2x20}
    alert_rule_test:
      - {alertname: BatonStoreLost, eval_time: 14m}
      - alertname: BatonStoreLost
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: baton, problem: store_lost, severity: critical}
            exp_annotations:
              summary: The store has lost its data.
              description: No machine can connect until a backup is restored.
              runbook_url: docs/monitoring.md#batonstorelost
      - {alertname: BatonStoreUnreachable, eval_time: 16m}
      - alertname: BatonStoreUnreachable
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: baton, problem: store_unreachable, severity: critical}
            exp_annotations:
              summary: A relay node cannot use its store.
              description: It drives no move, and may not report a frozen chat. The dashboard names the node.
              runbook_url: docs/monitoring.md#batonstoreunreachable
      - {alertname: BatonChatFrozenTooLong, eval_time: 14m}
      - alertname: BatonChatFrozenTooLong
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: baton, problem: chat_frozen, severity: critical}
            exp_annotations:
              summary: A chat is frozen and its move is undecided.
              description: Nobody has been able to use it for over 5 minutes. The dashboard has the command that settles it.
              runbook_url: docs/monitoring.md#batonchatfrozentoolong
      - {alertname: BatonMovesFailing, eval_time: 19m}
      - alertname: BatonMovesFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: baton, problem: moves_failing, severity: warning}
            exp_annotations:
              summary: Moves are failing.
              description: Over a fifth of the moves of the last 15 minutes failed. Their chats were given back.
              runbook_url: docs/monitoring.md#batonmovesfailing
      - {alertname: BatonWakeCallsFailing, eval_time: 19m}
      - alertname: BatonWakeCallsFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: baton, problem: wakes_failing, severity: warning}
            exp_annotations:
              summary: Calls of the wake URL are failing.
              description: Cloud machines may not start, so what waits for them stays parked.
              runbook_url: docs/monitoring.md#batonwakecallsfailing
      - {alertname: BatonParkedStorageNearlyFull, eval_time: 24m}
      - alertname: BatonParkedStorageNearlyFull
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: baton, problem: store_full, severity: warning, scope: store}
            exp_annotations:
              summary: Parked storage is nearly full.
              description: Parked chats take over 85% of the store's limit. Past it, moves to sleeping machines are refused.
              runbook_url: docs/monitoring.md#batonparkedstoragenearlyfull
          - exp_labels: {job: baton, problem: account_full, severity: warning, scope: account}
            exp_annotations:
              summary: Parked storage is nearly full.
              description: Parked chats take over 85% of an account's limit. Past it, its moves to sleeping machines are refused.
              runbook_url: docs/monitoring.md#batonparkedstoragenearlyfull
      - {alertname: BatonClientsOutdated, eval_time: 19m}
      - alertname: BatonClientsOutdated
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: baton, problem: clients_outdated, severity: warning}
            exp_annotations:
              summary: A machine is turned away for its version.
              description: It cannot move chats until it or the relay is upgraded.
              runbook_url: docs/monitoring.md#batonclientsoutdated
      - {alertname: BatonStandbysFailing, eval_time: 19m}
      - alertname: BatonStandbysFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: baton, problem: standbys_failing, severity: warning}
            exp_annotations:
              summary: Updates of standbys are breaking off.
              description: Those standbys are behind their chats.
              runbook_url: docs/monitoring.md#batonstandbysfailing
