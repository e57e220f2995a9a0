# Two instances that share the work. Build the image from the Dockerfile, change
# the image and the settings below, and create the secret:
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
      containers:
        - name: tailrace
          image: registry.example.com/tailrace:VERSION
          args: [run]
          env:
            - {name: TAILRACE_NAME, value: shop}
            - {name: TAILRACE_WATCH, value: "shop.*"}
            - {name: TAILRACE_KAFKA_BROKERS, value: "kafka:9092"}
            - {name: TAILRACE_HTTP, value: ":8383"}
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
