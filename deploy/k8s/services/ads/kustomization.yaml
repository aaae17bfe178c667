namePrefix: ads-
labels:
  - {pairs: {tier: service, service: ads, group: ads}, includeSelectors: true}
resources: [../../base/stateless]
