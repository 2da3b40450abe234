# max_over_time bridges the seconds in which one node takes over reporting from another.
groups:
  - name: baton.alerts
    rules:
      - alert: BatonChatFrozenTooLong
        expr: max_over_time(job:baton_oldest_undecided_move_age_seconds:max[1m]) > 300
        labels: {severity: critical}
        annotations:
          summary: A chat is frozen and its move is undecided.
          description: Nobody has been able to use the chat for {{ $value | humanizeDuration }}. The relay's dashboard names the machine that is missing.
          runbook_url: docs/monitoring.md#batonchatfrozentoolong

      - alert: BatonMovesFailing
        expr: job:baton_moves_failed:increase15m / job:baton_moves:increase15m > 0.2 and job:baton_moves_failed:increase15m >= 3
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Moves are failing.
          description: "{{ $value | humanizePercentage }} of the moves of the last 15 minutes failed. Their chats were given back."
          runbook_url: docs/monitoring.md#batonmovesfailing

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

      - alert: BatonStoreUnreachable
        expr: baton_store_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A relay node cannot use its store.
          description: "{{ $labels.instance }} cannot drive a move, and may not report a frozen chat."
          runbook_url: docs/monitoring.md#batonstoreunreachable

      - alert: BatonParkedStorageNearlyFull
        expr: max_over_time(job_scope:baton_parked_bytes:ratio[1m]) > 0.85
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Parked storage is nearly full.
          description: Parked chats take {{ $value | humanizePercentage }} of the {{ $labels.scope }}'s limit. Past it, moves to sleeping machines are refused.
          runbook_url: docs/monitoring.md#batonparkedstoragenearlyfull
