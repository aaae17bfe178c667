apiVersion: apps/v1
kind: Deployment
metadata: {name: replicas}
spec:
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    spec:
      containers:
        - name: main
          resources:
            requests: {cpu: 250m, memory: 400Mi}
            limits: {cpu: "2", memory: 512Mi}
      volumes:
        - name: data # the last good rules
          emptyDir: {sizeLimit: 16Mi}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: replicas}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: replicas}
  minReplicas: 2
  maxReplicas: 6 # more need a larger max_connections in PostgreSQL, or a pooler
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: AverageValue, averageValue: "1"}} # half of the limit
