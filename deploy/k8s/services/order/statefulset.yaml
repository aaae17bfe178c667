# No autoscaler: scaling down would strand the accepted orders in a replica's spool.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: replicas}
spec:
  replicas: 2
  serviceName: replicas
  podManagementPolicy: Parallel
  template:
    spec:
      containers:
        - name: main
          env:
            - {name: WATERTIGHT_POSTGRES, value: "postgres://postgres@orders-postgres:5432/{service}?sslmode=disable"}
            - {name: WATERTIGHT_SPOOL_VOLUMES, value: "2"} # keep it equal to replicas
          resources:
            requests: {cpu: 500m, memory: 400Mi}
            limits: {cpu: "2", memory: 512Mi}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 2Gi}}}
