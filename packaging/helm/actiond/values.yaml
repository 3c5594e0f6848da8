# docs/kubernetes.md has the steps.

# Required: where you pushed the image, best with its digest.
image: ""
imagePullSecrets: []

# The text of actiond.toml, and of policy.toml. The chart sets the listeners, the store and the executors' `gate_url`.
settings: ""
policy: ""
# Small public files by name, such as certificates and the keys of [trust]. The settings name each as files/NAME.
files: {}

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
  # To rename its keys, list all of them as { key, path }. A user's own secret has a path like api_key@someone.
  secretItems: []
  env: []
  # Mounts the service account's token, for Vault's `kubernetes_role`.
  mountServiceAccountToken: false
  resources:
    requests: { cpu: 250m, memory: 256Mi }

executor:
  replicas: 2
  # A Secret with executor_token, grant_public_key, the upstreams' credentials and any connection_key.
  secretName: actiond-executor
  secretItems: []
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
