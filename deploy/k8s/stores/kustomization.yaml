resources: [../../postgres, postgres-shop, postgres-orders, redis.yaml, nats.yaml]
configMapGenerator:
  - {name: nats, files: [nats.conf]}
