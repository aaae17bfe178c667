namePrefix: order-
labels:
  - {pairs: {tier: service, service: order, group: order}, includeSelectors: true}
resources: [../../base/peers, statefulset.yaml]
