namePrefix: recommendation-
labels:
  - {pairs: {tier: service, service: recommendation, group: recommendation}, includeSelectors: true}
resources: [../../base/stateless]
