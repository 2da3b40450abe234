apiVersion: apps/v1
kind: Deployment
metadata:
  name: baton-relay
spec:
  replicas: 3
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: baton-relay}
  template:
    metadata:
      labels: {app.kubernetes.io/name: baton-relay}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # their variables would start with BATON_, as the relay's settings do
      terminationGracePeriodSeconds: 40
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
            matchLabels: {app.kubernetes.io/name: baton-relay}
      containers:
        - name: relay
          image: baton
          envFrom:
            - configMapRef: {name: baton-relay}
          env:
            - {name: GOMEMLIMIT, value: 1700MiB}
          ports:
            - {name: public, containerPort: 7420}
            - {name: admin, containerPort: 7421}
          startupProbe: # a node waits for NATS before it serves
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {cpu: "2", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: secrets, mountPath: /etc/baton, readOnly: true}
      volumes:
        - name: data # a node keeps nothing of its own
          emptyDir: {sizeLimit: 16Mi}
        - name: secrets
          secret: {secretName: baton, defaultMode: 0440}
---
apiVersion: v1
kind: Service
metadata:
  name: baton-relay
spec:
  selector: {app.kubernetes.io/name: baton-relay}
  ports:
    - {name: public, port: 7420, targetPort: public}
---
# One address for each node, ready or not, for Prometheus to find.
apiVersion: v1
kind: Service
metadata:
  name: baton-admin
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: baton-relay}
  ports:
    - {name: admin, port: 7421, targetPort: admin}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: baton-relay
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: baton-relay}
