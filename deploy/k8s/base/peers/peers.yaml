# Headless, so that DNS lists every replica and the caller's balancer does the choosing.
apiVersion: v1
kind: Service
metadata: {name: replicas}
spec:
  clusterIP: None
  ports:
    - {name: internal, port: 7000, targetPort: internal}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: replicas}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {tier: service}}
