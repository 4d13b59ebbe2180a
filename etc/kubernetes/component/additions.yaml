apiVersion: batch/v1
kind: Job
metadata:
  name: any
spec:
  template:
    metadata:
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9740"}
    spec:
      initContainers:
        - name: leakbrake
          image: leakbrake
          imagePullPolicy: IfNotPresent
          command: [cp, -R, /opt/leakbrake/., /leakbrake]
          # Without limits on every container, a pod is not Guaranteed, and an older kubelet does not resize it.
          resources:
            limits: {cpu: 100m, memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: leakbrake, mountPath: /leakbrake}
      containers:
        - name: watched
          env:
            - {name: LEAKBRAKE_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: LEAKBRAKE_POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: LEAKBRAKE_RUN, valueFrom: {fieldRef: {fieldPath: "metadata.labels['job-name']"}}}
            - {name: LEAKBRAKE_METRICS, value: "0.0.0.0:9740"}
          volumeMounts:
            - {name: leakbrake, mountPath: /leakbrake, readOnly: true}
            - {name: leakbrake, mountPath: /usr/local/bin/leakbrake, subPath: on-path, readOnly: true}
      volumes:
        - {name: leakbrake, emptyDir: {}}
