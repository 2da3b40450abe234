version: 2
project_name: baton

builds:
  - main: ./cmd/baton
    env: [CGO_ENABLED=0]
    goos: [linux, darwin]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.releaseVersion={{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  # Not all of deploy: Compose needs the source, and keeps its passwords and keys there.
  - files:
      - README.md
      - CHANGELOG.md
      - docs
      - deploy/{grafana,kubernetes,launchd,prometheus,systemd}/**

nfpms:
  - formats: [deb]
    maintainer: The Baton maintainers
    description: Move a live coding-agent chat to another machine
    section: devel
    recommends: [git]
    contents:
      - src: docs
        dst: /usr/share/doc/baton/docs
        type: tree
      - src: deploy/grafana
        dst: /usr/share/doc/baton/deploy/grafana
        type: tree
      - src: deploy/kubernetes
        dst: /usr/share/doc/baton/deploy/kubernetes
        type: tree
      - src: deploy/prometheus
        dst: /usr/share/doc/baton/deploy/prometheus
        type: tree
      - src: deploy/systemd
        dst: /usr/share/doc/baton/deploy/systemd
        type: tree
      - src: README.md
        dst: /usr/share/doc/baton/README.md

changelog:
  disable: true
