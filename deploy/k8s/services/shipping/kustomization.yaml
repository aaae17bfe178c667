namePrefix: shipping-
labels:
  - {pairs: {tier: service, service: shipping, group: shipping}, includeSelectors: true}
resources: [../../base/stateless]
