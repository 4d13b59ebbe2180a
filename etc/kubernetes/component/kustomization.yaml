# Puts `leakbrake run --` before the `command` of the first container of each Job.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  # A merge finds a container by its name, so it has ours meanwhile.
  - target: {kind: Job}
    patch: |
      - {op: copy, from: /spec/template/spec/containers/0/name, path: /spec/template/spec/ownName}
      - {op: replace, path: /spec/template/spec/containers/0/name, value: watched}
  - target: {kind: Job}
    path: additions.yaml
  - target: {kind: Job}
    patch: |
      - {op: move, from: /spec/template/spec/ownName, path: /spec/template/spec/containers/0/name}
      - {op: add, path: /spec/template/spec/containers/0/env/0, value: {name: LEAKBRAKE_CONTAINER}}
      - {op: copy, from: /spec/template/spec/containers/0/name, path: /spec/template/spec/containers/0/env/0/value}
      - {op: add, path: /spec/template/spec/containers/0/command/0, value: "--"}
      - {op: add, path: /spec/template/spec/containers/0/command/0, value: run}
      - {op: add, path: /spec/template/spec/containers/0/command/0, value: /leakbrake/bin/leakbrake}
