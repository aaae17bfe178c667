namePrefix: search-
labels:
  - {pairs: {tier: service, service: search, group: search}, includeSelectors: true}
resources: [../../base/stateless]
patches:
  - target: {kind: Deployment}
    patch: |
      # The index is in memory.
      - {op: replace, path: /spec/template/spec/containers/0/resources/requests/memory, value: 800Mi}
      - {op: replace, path: /spec/template/spec/containers/0/resources/limits/memory, value: 1Gi}
