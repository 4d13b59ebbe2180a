# On each node, in /etc/leakbrake/conf.d/prometheus.conf:
#
#   [daemon]
#   listen = 0.0.0.0:9740
#   listen_beyond_loopback = yes
#   allowed_hosts = *.cluster.example.org
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["localhost:9093"]

scrape_configs:
  - job_name: leakbrake
    static_configs:
      - targets: ["gpu1.cluster.example.org:9740", "gpu2.cluster.example.org:9740"]
