namePrefix: orders-
labels:
  - {pairs: {store: orders-postgres}, includeSelectors: true}
resources: [../../base/postgres]
patches:
  - target: {kind: StatefulSet}
    patch: |
      - {op: replace, path: /spec/template/spec/volumes/0/configMap/items/0/key, value: orders.sql}
