# Two instances that share the work. Build the image from the Dockerfile, change
# the image's name and the settings in the ConfigMap at the end, and create the secret:
#
#   kubectl create secret generic tailrace \
#     --from-literal=TAILRACE_MONGO_URI='mongodb://…' --from-literal=TAILRACE_HTTP_TOKEN='…'
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tailrace
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: tailrace}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tailrace}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8383"
    spec:
      # A drain waits up to 20 s for Kafka.
      terminationGracePeriodSeconds: 40
      automountServiceAccountToken: false
      enableServiceLinks: false
      volumes:
        - {name: settings, configMap: {name: tailrace}}
      containers:
        - name: tailrace
          image: registry.example.com/tailrace:VERSION
          args: [run]
          env:
            - {name: TAILRACE_CONFIG, value: /etc/tailrace/tailrace.yaml}
          # Without subPath, so that a change to the ConfigMap reaches the file and is reloaded.
          volumeMounts:
            - {name: settings, mountPath: /etc/tailrace, readOnly: true}
          envFrom:
            - secretRef: {name: tailrace}
          ports:
            - {name: http, containerPort: 8383}
          # A restart fixes no outage of MongoDB or Kafka, so liveness ignores them.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 192Mi}
            limits: {memory: 512Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
---
apiVersion: v1
kind: Service
metadata:
  name: tailrace
spec:
  selector: {app.kubernetes.io/name: tailrace}
  # The status page and the REST API matter most when no instance is ready.
  publishNotReadyAddresses: true
  ports:
    - {name: http, port: 8383, targetPort: http}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: tailrace
data:
  tailrace.yaml: |
    name: shop
    watch: [shop.*]
    kafka_brokers: [kafka:9092]
    http: ":8383"
