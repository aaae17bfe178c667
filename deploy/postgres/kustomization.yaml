# Gives Kubernetes the scripts that compose mounts.
configMapGenerator:
  - {name: databases, files: [shop.sql, orders.sql]}
