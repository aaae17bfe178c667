namePrefix: shop-
labels:
  - {pairs: {store: shop-postgres}, includeSelectors: true}
resources: [../../base/postgres]
