groups:
  - name: leakbrake
    rules:
      # The daemon has already waited for proof, so there is no `for`. Kind and level are kept out of the labels,
      # where each change would make a new alert.
      - alert: LeakbrakeJobInTrouble
        expr: >-
          max by (instance, job_id, rank) (leakbrake_job_alert > 0)
          * on (instance, job_id) group_left (job_name, user, run, namespace, pod, container) leakbrake_job_info
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.job_name }} of {{ or $labels.pod $labels.user }} is leaking or at its limit
            {{- with $labels.rank }}, in rank {{ . }}{{ end }}
          description: "On {{ $labels.instance }}, at level {{ $value }} of 3. See: leakbrake show {{ $labels.job_id }}"

      # Alertmanager sends nothing for an alert that is over within its group_wait, as that of a runaway is.
      - alert: LeakbrakeJobEnded
        expr: leakbrake_job_ended == 1
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job_name }} of {{ $labels.user }} was ended ({{ $labels.reason }})"
          description: "On {{ $labels.instance }}. See: leakbrake show {{ $labels.job_id }}"

      - alert: LeakbrakeJobLeftPaused
        expr: (leakbrake_job_paused == 1) * on (instance, job_id) group_left (job_name, user, run) leakbrake_job_info
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job_name }} of {{ $labels.user }} has been paused for an hour, and keeps its memory"

      - alert: LeakbrakeMachineAtReserve
        expr: leakbrake_at_reserve == 1
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} is out of memory, and no registered job is to blame"

      - alert: LeakbrakeNeedsMending
        expr: leakbrake_history_saved == 0 or leakbrake_config_last_reload_successful == 0 or up{job="leakbrake"} == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "On {{ $labels.instance }}, run: sudo leakbrake doctor"
