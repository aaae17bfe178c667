# Catalog replicas that price orders and nothing else, so browsing cannot swamp them.
namePrefix: catalog-checkout-
labels:
  - {pairs: {tier: service, service: catalog, group: catalog-checkout}, includeSelectors: true}
resources: [../../base/stateless]
