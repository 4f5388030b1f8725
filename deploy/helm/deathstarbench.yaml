# Values that run a DeathStarBench scenario inside the cluster. docs/how-to/reproduce-the-study.md has the steps.
monitoring: {enabled: true}

experiment:
  suspend: true
  definition:
    extends: scenario.yaml
    # The chart grants what it reads here, and does not follow `extends`.
    target: {namespaces: [social-network]}
    injector: chaos-mesh
    load: {generator: wrk-job}
    telemetry: {prometheus: "http://prometheus-operated.monitoring:9090"}
    # reset.sh needs kubectl and a DeathStarBench checkout, which the image does not have.
    phases: {reset: []}
