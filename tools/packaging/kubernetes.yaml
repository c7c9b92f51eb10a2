# An example, for an image that you build with the .deb installed in it.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: troupe
spec:
  replicas: 1
  # As long as the startup probe allows.
  progressDeadlineSeconds: 1800
  selector:
    matchLabels:
      app.kubernetes.io/name: troupe
  template:
    metadata:
      labels:
        app.kubernetes.io/name: troupe
    spec:
      # preStop, --shutdown-timeout, 2 s for the stat loggers, 2 s for the last replies, and some
      # to spare.
      terminationGracePeriodSeconds: 45
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        runAsGroup: 65534
        fsGroup: 65534
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: troupe
          image: troupe:local
          command: [troupe, serve]
          args:
            - HuggingFaceTB/SmolLM2-135M-Instruct
            - --host=0.0.0.0
            - --port=8000
            - --shutdown-timeout=30
            - --log-format=json
            # With this model, these keep it within the limit on memory below, whatever clients
            # send. docs/operations.md has the sum.
            - --kv-cache-memory-bytes=384M
            - --max-num-seqs=32
            - --max-num-queued-tokens=4M
            - --max-buffered-bytes=64M
            - --max-working-bytes=64M
            - --max-connections=256
            - --max-header-bytes=16K
          env:
            - name: HF_HOME
              value: /cache
          ports:
            - name: http
              containerPort: 8000
          # Half an hour to download and load the model.
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 2
            failureThreshold: 900
          readinessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 2
          livenessProbe:
            httpGet: {path: /live, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          lifecycle:
            # SIGTERM refuses new requests at once, so first let the Service stop sending them.
            preStop:
              exec:
                command: [sleep, "5"]
          # The number of threads follows the limit on cores.
          resources:
            limits:
              cpu: "2"
              memory: 2Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: cache
              mountPath: /cache
      volumes:
        # A persistent volume here saves each new pod the download.
        - name: cache
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: troupe
spec:
  selector:
    app.kubernetes.io/name: troupe
  ports:
    - name: http
      port: 8000
      targetPort: http
