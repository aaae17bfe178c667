namePrefix: catalog-
labels:
  - {pairs: {tier: service, service: catalog, group: catalog}, includeSelectors: true}
resources: [../../base/stateless]
