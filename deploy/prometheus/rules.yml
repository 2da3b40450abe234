# One job is one relay, of any number of nodes.
groups:
  - name: baton.rules
    rules:
      - record: job:baton_moves:increase15m
        expr: sum by (job) (increase(baton_moves_total[15m]))

      # The other reasons are the person's to put right, not the operator's.
      - record: job:baton_moves_failed:increase15m
        expr: sum by (job) (increase(baton_moves_total{reason=~"failed|corrupt|space|unauthorized|expired"}[15m]))

      - record: job:baton_move_frozen_seconds:p95_15m
        expr: histogram_quantile(0.95, sum by (job, le) (rate(baton_move_frozen_seconds_bucket[15m])))

      - record: job:baton_oldest_undecided_move_age_seconds:max
        expr: |
          time() - max by (job) (baton_oldest_undecided_move_timestamp_seconds > 0)
          or max by (job) (baton_oldest_undecided_move_timestamp_seconds)

      - record: job_scope:baton_parked_bytes:ratio
        labels: {scope: store}
        expr: max by (job) (baton_parked_bytes / (baton_parked_limit_bytes > 0))

      - record: job_scope:baton_parked_bytes:ratio
        labels: {scope: account}
        expr: max by (job) (baton_parked_fullest_account_bytes / (baton_parked_account_limit_bytes > 0))
