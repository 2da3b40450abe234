# A relay judges its own problems, for its dashboard's headline and for these alerts alike.
# Level 2 means that a problem needs the operator. Only the first two are what it cannot say of itself.
groups:
  - name: baton.alerts
    rules:
      - alert: BatonRelayDown
        expr: max by (job) (up{job="baton"}) == 0 or absent(up{job="baton"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The relay is down.
          description: No node answers, so no chat can move, and a chat that is frozen stays frozen.
          runbook_url: docs/monitoring.md#batonrelaydown

      - alert: BatonRelayNodeDown
        expr: up{job="baton"} == 0 and on (job) max by (job) (up{job="baton"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A relay node is down.
          description: "{{ $labels.instance }} does not answer. The other nodes carry its machines."
          runbook_url: docs/monitoring.md#batonrelaynodedown

      - alert: BatonStoreLost
        expr: job_problem:baton_problem_level:max{problem="store_lost"} == 2
        labels: {severity: critical}
        annotations:
          summary: The store has lost its data.
          description: No machine can connect until a backup is restored.
          runbook_url: docs/monitoring.md#batonstorelost

      - alert: BatonStoreUnreachable
        expr: job_problem:baton_problem_level:max{problem="store_unreachable"} == 2
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A relay node cannot use its store.
          description: It drives no move, and may not report a frozen chat. The dashboard names the node.
          runbook_url: docs/monitoring.md#batonstoreunreachable

      - alert: BatonChatFrozenTooLong
        expr: job_problem:baton_problem_level:max{problem="chat_frozen"} == 2
        labels: {severity: critical}
        annotations:
          summary: A chat is frozen and its move is undecided.
          description: Nobody has been able to use it for over 5 minutes. The dashboard has the command that settles it.
          runbook_url: docs/monitoring.md#batonchatfrozentoolong

      - alert: BatonMovesFailing
        expr: job_problem:baton_problem_level:max{problem="moves_failing"} == 2
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Moves are failing.
          description: Over a fifth of the moves of the last 15 minutes failed. Their chats were given back.
          runbook_url: docs/monitoring.md#batonmovesfailing

      - alert: BatonWakeCallsFailing
        expr: job_problem:baton_problem_level:max{problem="wakes_failing"} == 2
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Calls of the wake URL are failing.
          description: Cloud machines may not start, so what waits for them stays parked.
          runbook_url: docs/monitoring.md#batonwakecallsfailing

      - alert: BatonParkedStorageNearlyFull
        expr: job_problem:baton_problem_level:max{problem="store_full"} == 2
        for: 10m
        labels: {severity: warning, scope: store}
        annotations:
          summary: Parked storage is nearly full.
          description: Parked chats take over 85% of the store's limit. Past it, moves to sleeping machines are refused.
          runbook_url: docs/monitoring.md#batonparkedstoragenearlyfull

      - alert: BatonParkedStorageNearlyFull
        expr: job_problem:baton_problem_level:max{problem="account_full"} == 2
        for: 10m
        labels: {severity: warning, scope: account}
        annotations:
          summary: Parked storage is nearly full.
          description: Parked chats take over 85% of an account's limit. Past it, its moves to sleeping machines are refused.
          runbook_url: docs/monitoring.md#batonparkedstoragenearlyfull

      - alert: BatonClientsOutdated
        expr: job_problem:baton_problem_level:max{problem="clients_outdated"} == 2
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A machine is turned away for its version.
          description: It cannot move chats until it or the relay is upgraded.
          runbook_url: docs/monitoring.md#batonclientsoutdated

      - alert: BatonStandbysFailing
        expr: job_problem:baton_problem_level:max{problem="standbys_failing"} == 2
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Updates of standbys are breaking off.
          description: Those standbys are behind their chats.
          runbook_url: docs/monitoring.md#batonstandbysfailing
