apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: baton-nats
spec:
  replicas: 3
  serviceName: baton-nats
  podManagementPolicy: Parallel # none is ready until they have elected a leader
  selector:
    matchLabels: {app.kubernetes.io/name: baton-nats}
  template:
    metadata:
      labels: {app.kubernetes.io/name: baton-nats}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: baton-nats}
      containers:
        - name: nats
          image: nats:2.12-alpine
          command: [nats-server, --config, /etc/nats/nats.conf]
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: PASSWORD
              valueFrom:
                secretKeyRef: {name: baton, key: nats-password}
            # NATS parses a variable's value, and would take "12e4..." for a number.
            - {name: QUOTED_PASSWORD, value: '"$(PASSWORD)"'}
            - {name: ROUTE_0, value: '"nats://route:$(PASSWORD)@baton-nats-0.baton-nats:6222"'}
            - {name: ROUTE_1, value: '"nats://route:$(PASSWORD)@baton-nats-1.baton-nats:6222"'}
            - {name: ROUTE_2, value: '"nats://route:$(PASSWORD)@baton-nats-2.baton-nats:6222"'}
            - {name: GOMEMLIMIT, value: 1700MiB}
          ports:
            - {name: client, containerPort: 4222}
            - {name: cluster, containerPort: 6222}
            - {name: monitor, containerPort: 8222}
          startupProbe: # passes once the server has caught up, so an update waits for that
            httpGet: {path: /healthz, port: monitor}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 180
          livenessProbe:
            httpGet: {path: "/healthz?js-enabled-only=true", port: monitor}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: "/healthz?js-server-only=true", port: monitor}
            timeoutSeconds: 5
          lifecycle:
            preStop: # hands its leaderships to the others
              exec:
                command: [nats-server, --signal, ldm=1]
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {cpu: "2", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /etc/nats, readOnly: true}
      volumes:
        - name: config
          configMap: {name: baton-nats}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 24Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: baton-nats
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: baton-nats}
  ports:
    - {name: client, port: 4222}
    - {name: cluster, port: 6222}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: baton-nats
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: baton-nats}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: baton-nats
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: baton-nats}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: baton-relay}
      ports: [{port: client}]
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: baton-nats}
      ports: [{port: cluster}]
