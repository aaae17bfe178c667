apiVersion: 1
providers:
  - name: Watertight
    type: file
    options:
      path: /etc/watertight/dashboards
