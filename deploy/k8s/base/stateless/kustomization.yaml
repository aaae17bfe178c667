# A service that keeps nothing on its own disk. Each folder in services/ gives it a name.
resources: [../peers, deployment.yaml]
