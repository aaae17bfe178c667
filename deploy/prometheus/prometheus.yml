global:
  scrape_interval: 5s # Grafana's data source is told the same
  scrape_timeout: 4s
  evaluation_interval: 5s

rule_files: [rules.yml]

scrape_configs:
  # Docker's DNS gives a service's name one address for each replica.
  - job_name: watertight
    sample_limit: 20000
    dns_sd_configs:
      - type: A
        port: 7000
        refresh_interval: 5s
        names:
          - gateway
          - catalog
          - catalog-checkout
          - search
          - recommendation
          - ads
          - inventory
          - order
          - payment
          - shipping
          - notification
          - monitoring
          - partners
    relabel_configs: &service
      - {source_labels: [__meta_dns_name], target_label: service}

  # A load test, for as long as `docker compose run cli load` lasts.
  - job_name: load
    dns_sd_configs:
      - {type: A, port: 7100, refresh_interval: 5s, names: [cli]}
    relabel_configs: *service
