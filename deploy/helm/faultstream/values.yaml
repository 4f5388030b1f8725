# Build the image from the Dockerfile and push it where the cluster can pull it.
image:
  repository: faultstream
  tag: ""  # The chart's appVersion.
  pullPolicy: IfNotPresent
  pullSecrets: []

# With an address, workers are deployed and do the scoring. Without one, each command scores for itself.
kafka:
  address: ""  # HOST:PORT, or several with commas between.
  topicPrefix: faultstream
  partitions: 6
  tls:
    enabled: false  # Either Secret implies it.
    caSecret: ""  # A Secret with ca.crt.
    clientSecret: ""  # A Secret with tls.crt and tls.key.
  sasl:
    secret: ""  # A Secret with username and password.
    mechanism: SCRAM-SHA-512  # Or PLAIN, SCRAM-SHA-256, or AWS_MSK_IAM, which uses the pod's role and no Secret.

worker:
  replicas: 1
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 1Gi}  # For about 200,000 series. See the sizing in docs/how-to/kafka.md.

# `faultstream watch`, deployed once it has namespaces.
watcher:
  namespaces: []
  prometheus: http://prometheus-operated.monitoring:9090
  queries: {}  # Your own. With `observe` they replace the built-in ones; without, they add to them.
  observe: true  # Record others' faults. Needs Chaos Mesh or Litmus in the cluster.
  since: 30m
  args: []  # More flags, like --rebaseline-after=30m or "--header=X-Scope-OrgID: shop".
  claim: ""  # Your own PersistentVolumeClaim for the run, in place of the one under `storage`.
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 1Gi}

# `faultstream run` as a CronJob, deployed once it has a definition.
experiment:
  # An experiment file. Its target.namespaces, injector and load decide what the account may do.
  definition: {}
  files: {}  # Files beside it, as name: text.
  schedule: "0 10 * * 1-5"
  timeZone: Etc/UTC
  suspend: false
  deadlineSeconds: 7200
  extraRules: []  # More RBAC rules in those namespaces, as for a manifest of kind IOChaos.
  claim: ""  # Your own PersistentVolumeClaim for the results and the journal.
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 1Gi}

# A PersistentVolumeClaim for the watcher, and one for the experiment unless it uploads. Uninstalling keeps them.
storage:
  enabled: true  # Without it, each new watcher pod learns a new baseline, and results go with their pod.
  size: 10Gi
  className: ""  # The cluster's default.

upload: ""  # s3://bucket/prefix, for the watcher's and the experiment's recordings and reports.

# For kube-prometheus-stack.
monitoring:
  enabled: false
  labels:
    release: kube-prometheus-stack  # Its Prometheus selects by the name of its own release.
  interval: 5s

# These go on every pod or service account.
env: []
serviceAccountAnnotations: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
