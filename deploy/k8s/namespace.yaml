apiVersion: v1
kind: Namespace
metadata:
  name: watertight
  labels: {pod-security.kubernetes.io/enforce: restricted}
