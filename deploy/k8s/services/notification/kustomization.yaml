namePrefix: notification-
labels:
  - {pairs: {tier: service, service: notification, group: notification}, includeSelectors: true}
resources: [../../base/stateless]
