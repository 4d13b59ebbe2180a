# A job that leaks. It is asked to save, is ended before the kernel kills it, and goes on in a new pod.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: checkpoints
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Mi}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 3600 # restarts for memory are not counted, so something else must bound them
  podFailurePolicy:
    rules:
      - action: Ignore
        onExitCodes: {containerName: train, operator: In, values: [124]}
  template:
    metadata:
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9740"}
    spec:
      restartPolicy: Never
      securityContext: {runAsUser: 1000, runAsNonRoot: true, fsGroup: 1000, seccompProfile: {type: RuntimeDefault}}
      initContainers:
        - name: leakbrake
          image: leakbrake
          imagePullPolicy: IfNotPresent
          command: [cp, -R, /opt/leakbrake/., /leakbrake]
          # Without limits on every container, a pod is not Guaranteed, and an older kubelet does not resize it.
          resources:
            limits: {cpu: 100m, memory: 64Mi}
          securityContext: &unprivileged
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: leakbrake, mountPath: /leakbrake}
      containers:
        - name: train
          image: python:3.12-slim
          command: [/leakbrake/bin/leakbrake, run, --checkpoint-signal, USR1, --, python3, -u, /app/train.py]
          env:
            - {name: LEAKBRAKE_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: LEAKBRAKE_POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: LEAKBRAKE_CONTAINER, value: train}
            - {name: LEAKBRAKE_RUN, valueFrom: {fieldRef: {fieldPath: "metadata.labels['job-name']"}}}
            - {name: LEAKBRAKE_METRICS, value: "0.0.0.0:9740"}
          resources:
            limits: {memory: 400Mi}
          securityContext: *unprivileged
          volumeMounts:
            - {name: leakbrake, mountPath: /leakbrake, readOnly: true}
            - {name: leakbrake, mountPath: /usr/local/bin/leakbrake, subPath: on-path, readOnly: true}
            - {name: app, mountPath: /app}
            - {name: checkpoints, mountPath: /checkpoints}
      volumes:
        - {name: leakbrake, emptyDir: {}}
        - {name: app, configMap: {name: train}}
        - {name: checkpoints, persistentVolumeClaim: {claimName: checkpoints}}
