apiVersion: v1
kind: Service
metadata: {name: public}
spec:
  ports:
    - {name: http, port: 8081, targetPort: public}
