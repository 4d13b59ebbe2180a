# promtool test rules rules_test.yml
rule_files:
  - rules.yml

tests:
  - name: two alerts of one job are one, and it goes with the job
    interval: 1m
    input_series:
      - {series: 'leakbrake_job_info{instance="a",job_id="j-1",job_name="train.py",user="ada",run="slurm-7"}', values: 1x4 stale}
      - {series: 'leakbrake_job_info{instance="a",job_id="j-2",job_name="fine.py",user="ada",run="j-2"}', values: 1x9}
      - {series: 'leakbrake_job_alert{instance="a",job_id="j-1",kind="leak",resource="memory"}', values: _ 1 1 2 2 stale}
      - {series: 'leakbrake_job_alert{instance="a",job_id="j-1",kind="limit",resource="memory"}', values: _x4 3 stale}
    alert_rule_test:
      - {eval_time: 0m, alertname: LeakbrakeJobInTrouble}
      - eval_time: 4m
        alertname: LeakbrakeJobInTrouble
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, job_id: j-1, job_name: train.py, user: ada, run: slurm-7}
            exp_annotations:
              summary: train.py of ada is leaking or at its limit
              description: "On a, at level 3 of 3. See: leakbrake show j-1"
      - {eval_time: 6m, alertname: LeakbrakeJobInTrouble}

  - name: in a pod, the pod and the rank are named
    interval: 1m
    input_series:
      - {series: 'leakbrake_job_info{instance="a",job_id="j-1",job_name="train.py",run="lab/t",namespace="lab",pod="t-1",container="c"}', values: 1x4}
      - {series: 'leakbrake_job_alert{instance="a",job_id="j-1",kind="leak",resource="memory",rank="1"}', values: 1x4}
    alert_rule_test:
      - eval_time: 2m
        alertname: LeakbrakeJobInTrouble
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, job_id: j-1, job_name: train.py, run: lab/t, namespace: lab, pod: t-1, container: c, rank: "1"}
            exp_annotations:
              summary: train.py of t-1 is leaking or at its limit, in rank 1
              description: "On a, at level 1 of 3. See: leakbrake show j-1"

  - name: a job that was ended is told of, though it was never scraped while it ran
    interval: 1m
    input_series:
      - {series: 'leakbrake_job_ended{instance="a",job_id="j-1",job_name="train.py",user="ada",run="j-1",reason="limit"}', values: 1x14 stale}
    alert_rule_test:
      - eval_time: 2m
        alertname: LeakbrakeJobEnded
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, job_id: j-1, job_name: train.py, user: ada, run: j-1, reason: limit}
            exp_annotations:
              summary: train.py of ada was ended (limit)
              description: "On a. See: leakbrake show j-1"
      - {eval_time: 16m, alertname: LeakbrakeJobEnded}

  - name: a pause is told of after an hour
    interval: 1m
    input_series:
      - {series: 'leakbrake_job_info{instance="a",job_id="j-1",job_name="train.py",user="ada",run="j-1"}', values: 1x70}
      - {series: 'leakbrake_job_paused{instance="a",job_id="j-1"}', values: 0 1x69}
    alert_rule_test:
      - {eval_time: 59m, alertname: LeakbrakeJobLeftPaused}
      - eval_time: 62m
        alertname: LeakbrakeJobLeftPaused
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, job_id: j-1, job_name: train.py, user: ada, run: j-1}
            exp_annotations: {summary: "train.py of ada has been paused for an hour, and keeps its memory"}

  - name: a machine's own troubles
    interval: 1m
    input_series:
      - {series: 'leakbrake_at_reserve{instance="a"}', values: 0 1x9}
      - {series: 'leakbrake_history_saved{instance="a"}', values: 1x9}
      - {series: 'up{instance="b",job="leakbrake"}', values: 0x9}
    alert_rule_test:
      - {eval_time: 4m, alertname: LeakbrakeNeedsMending}
      - eval_time: 6m
        alertname: LeakbrakeNeedsMending
        exp_alerts:
          - exp_labels: {severity: warning, instance: b, job: leakbrake}
            exp_annotations: {summary: "On b, run: sudo leakbrake doctor"}
      - eval_time: 1m
        alertname: LeakbrakeMachineAtReserve
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: "a is out of memory, and no registered job is to blame"}
