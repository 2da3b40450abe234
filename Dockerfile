# Two images:
#
#   docker build -t baton .                       the relay
#   docker build -t baton-cloud --target cloud .  a cloud machine

ARG GO_IMAGE=golang:1.26
ARG NODE_IMAGE=node:26.10.0-slim

FROM ${GO_IMAGE} AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=dev
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.releaseVersion=${VERSION}" -o /out/baton ./cmd/baton \
    && mkdir /out/data

FROM ${NODE_IMAGE} AS cloud
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl git openssh-client ripgrep tini \
    && rm -rf /var/lib/apt/lists/*
# The versions that Baton is tested with.
ARG AGENTS="@agentclientprotocol/claude-agent-acp@0.117.1 @agentclientprotocol/codex-acp@2.14.1 @google/gemini-cli@0.72.0 @openai/codex@0.177.4 opencode-ai@1.19.5"
RUN npm install --global --no-audit --no-fund ${AGENTS} && npm cache clean --force
COPY --from=build /out/baton /usr/local/bin/baton
COPY deploy/cloud/start /usr/local/bin/baton-cloud
# The Node image's own user.
USER 1000:1000
ENV HOME=/home/node
WORKDIR /home/node
VOLUME /home/node
ENTRYPOINT ["tini", "--", "baton-cloud"]

FROM scratch AS relay
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build /out/baton /usr/local/bin/baton
COPY --from=build --chown=65532:65532 /out/data /data
USER 65532:65532
ENV PATH=/usr/local/bin BATON_DATA=/data
VOLUME /data
EXPOSE 7420
ENTRYPOINT ["baton"]
CMD ["relay"]
