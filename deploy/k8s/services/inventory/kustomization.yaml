namePrefix: inventory-
labels:
  - {pairs: {tier: service, service: inventory, group: inventory}, includeSelectors: true}
resources: [../../base/stateless]
