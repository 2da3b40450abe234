version: "2"

run:
  build-tags: [agents, tools]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - gocritic
    - misspell
    - modernize
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
  exclusions:
    presets: [std-error-handling]
    rules:
      # The WebSocket library is deprecated under this import path, and only this package uses it.
      - path: client/relayproto/
        text: SA1019

formatters:
  enable: [gofmt]
