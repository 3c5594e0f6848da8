# docs/kubernetes.md has the steps.

# Required: where you pushed the image, best with its digest.
image: ""
imagePullSecrets: []

# The text of actiond.toml, and of policy.toml. The chart sets the listeners, the store and the executors' `gate_url`.
settings: ""
policy: ""

# The source of a volume that holds `handlers/`, such as a persistentVolumeClaim. By default they are in the image.
handlersVolume: {}

tls:
  # A Secret with tls.crt, tls.key and ca.crt, for all three listeners. The certificate must name RELEASE-gate.
  secretName: ""
  # In place of that, when a service mesh encrypts the traffic between pods.
  allowCleartext: false

gate:
  replicas: 2
  # A Secret with grant_key, store_password and the gate's other secrets.
  secretName: actiond-gate
  env: []
  # Mounts the service account's token, for Vault's `kubernetes_role`.
  mountServiceAccountToken: false
  resources:
    requests: { cpu: 250m, memory: 256Mi }

executor:
  replicas: 2
  # A Secret with executor_token, grant_public_key and the upstreams' credentials.
  secretName: actiond-executor
  env: []
  mountServiceAccountToken: false
  resources:
    requests: { cpu: 250m, memory: 512Mi }

postgresql:
  # A database of your own, such as postgres://actiond@db.example.com/actiond. Without it, the chart runs one server.
  url: ""
  image: postgres:15-bookworm
  storage: 10Gi
  storageClassName: ""
  resources:
    requests: { cpu: 250m, memory: 512Mi }

networkPolicy:
  enabled: true
  # The peers that may reach the agent listener, and those that may reach the inbox. An empty list admits nobody.
  agents: [{ podSelector: {} }]
  reviewers: []
  # Egress rules beside DNS and HTTPS to public addresses: for Vault, a collector, your database or a private upstream.
  gateEgress: []
  executorEgress: []
