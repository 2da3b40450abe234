# A relay with Prometheus and Grafana, and with --profile cloud a cloud machine.
# Settings come from a file .env beside this one: see docs/deploy.md.
name: baton

x-service: &service
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  relay:
    <<: *service
    image: baton
    build: ..
    read_only: true
    environment:
      BATON_ADMIN: ":7421"
      BATON_PUBLIC_URL: ${BATON_PUBLIC_URL:-}
      BATON_TRUSTED_PROXIES: ${BATON_TRUSTED_PROXIES:-}
    ports:
      - ${BATON_PORT:-7420}:7420
      - 127.0.0.1:7421:7421
    volumes: ["relay:/data"]
    networks: [monitoring, machines]
    stop_grace_period: 30s
    ulimits:
      nofile: 65536 # one for each machine

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    networks: [monitoring]

  grafana:
    <<: *service
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?put a password for Grafana in deploy/.env}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/baton.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    networks: [monitoring]

  cloud:
    <<: *service
    profiles: [cloud]
    image: baton-cloud
    build: {context: .., target: cloud}
    environment:
      BATON_RELAY_URL: ${BATON_PUBLIC_URL:-http://relay:7420}
      BATON_MACHINE_NAME: ${BATON_MACHINE_NAME:-cloud-1}
    env_file:
      - {path: cloud.env, required: false} # the agents' API keys
    secrets: [baton_code]
    volumes: ["cloud:/home/node"]
    networks: [machines] # its agents cannot reach Prometheus or Grafana
    depends_on: [relay]
    stop_grace_period: 30s

secrets:
  baton_code:
    file: cloud-code

networks:
  monitoring:
  machines:

volumes:
  relay:
  prometheus:
  grafana:
  cloud:
