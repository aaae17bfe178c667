namePrefix: payment-
labels:
  - {pairs: {tier: service, service: payment, group: payment}, includeSelectors: true}
resources: [../../base/stateless]
