# The simulated outside world is one process: its quotas are in memory.
namePrefix: partners-
labels:
  - {pairs: {tier: service, service: partners, group: partners}, includeSelectors: true}
resources: [../../base/stateless]
patches:
  - target: {kind: Deployment}
    patch: |
      - {op: replace, path: /spec/strategy, value: {type: Recreate}}
  - patch: |
      $patch: delete
      apiVersion: autoscaling/v2
      kind: HorizontalPodAutoscaler
      metadata: {name: replicas}
