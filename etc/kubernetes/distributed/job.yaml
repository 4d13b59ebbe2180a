# A Job as it is without leakbrake. kustomization.yaml adds that.
apiVersion: v1
kind: Service
metadata:
  name: ranks
spec:
  clusterIP: None
  selector: {job-name: ranks}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: ranks
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      subdomain: ranks
      containers:
        - name: train
          image: pytorch/pytorch:2.5.1-cuda12.4-cudnn9-runtime
          command:
            - torchrun
            - --nnodes=2
            - --node-rank=$(JOB_COMPLETION_INDEX)
            - --master-addr=ranks-0.ranks
            - /app/ranks.py
          resources:
            limits: {memory: 2Gi}
          volumeMounts:
            - {name: app, mountPath: /app}
      volumes:
        - {name: app, configMap: {name: ranks}}
