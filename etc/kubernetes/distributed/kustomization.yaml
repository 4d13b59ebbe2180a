# One torchrun over two pods: kubectl apply -k etc/kubernetes/distributed
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - job.yaml
components:
  - ../component
configMapGenerator:
  - name: ranks
    files: [ranks.py]
