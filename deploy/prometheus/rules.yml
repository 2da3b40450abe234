# One job is one relay, of any number of nodes.
groups:
  - name: baton.rules
    rules:
      # The minute bridges a node's restart.
      - record: job_problem:baton_problem_level:max
        expr: max by (job, problem) (max_over_time(baton_problem_level[1m]))

      - record: job:baton_move_frozen_seconds:p95_15m
        expr: histogram_quantile(0.95, sum by (job, le) (rate(baton_move_frozen_seconds_bucket[15m])))
