# An example to merge into Prometheus's configuration. Relative paths start at this file's folder.
rule_files:
  - alerts.yml

scrape_configs:
  - job_name: berth # the alerts expect this name
    # berth-api waits 10 s for a node that hangs, so Prometheus's default timeout is too short.
    scrape_interval: 30s
    scrape_timeout: 30s
    scheme: https
    authorization:
      credentials_file: berth.token # a token with the role monitor
    tls_config:
      ca_file: berth-ca.pem # leave it out if the system trusts the certificate
    static_configs:
      - targets: ["berth.example.com:7420"]
