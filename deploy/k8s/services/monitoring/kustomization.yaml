namePrefix: monitoring-
labels:
  - {pairs: {tier: service, service: monitoring, group: monitoring}, includeSelectors: true}
resources: [../../base/stateless, public.yaml]
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: replicas}
      spec:
        template:
          spec:
            containers:
              - name: main
                ports: [{name: public, containerPort: 8081}]
                env: [{name: WATERTIGHT_PUBLIC_ADDR, value: ":8081"}]
