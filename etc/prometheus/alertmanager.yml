route:
  receiver: team
  # The parts of a distributed run have the same `run`, so all its nodes make one notification.
  group_by: [alertname, user, run]
  group_wait: 1m
  group_interval: 15m
  repeat_interval: 12h

receivers:
  - name: team
    webhook_configs:
      - url: https://example.org/hook
        send_resolved: true
