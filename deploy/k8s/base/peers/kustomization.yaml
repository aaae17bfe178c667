resources: [peers.yaml]
