# Three relay nodes on three NATS servers. It needs a Secret, an image and an
# Ingress of yours: see docs/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - relay.yaml
  - nats.yaml

labels:
  - pairs: {app.kubernetes.io/part-of: baton}
    includeTemplates: true

configMapGenerator:
  - name: baton-relay
    literals:
      - BATON_ADMIN=:7421
      - BATON_ADMIN_TOKEN_FILE=/etc/baton/admin-token
      - BATON_NATS=nats://baton-nats-0.baton-nats:4222,nats://baton-nats-1.baton-nats:4222,nats://baton-nats-2.baton-nats:4222
      - BATON_NATS_USER=baton
      - BATON_NATS_PASSWORD_FILE=/etc/baton/nats-password
      - BATON_MAX_STORE_BYTES=16GiB
      - BATON_DRAIN_DELAY=5s
      - BATON_LOG_FORMAT=json
  - name: baton-nats
    files: [nats.conf]
