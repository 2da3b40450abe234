global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yml
  - alerts.yml

scrape_configs:
  # List the admin address of every node, never a load balancer in front of them.
  - job_name: baton
    static_configs:
      - targets: ["relay:7421"]

# To be paged, name an Alertmanager:
#
# alerting:
#   alertmanagers:
#     - static_configs:
#         - targets: ["alertmanager:9093"]
