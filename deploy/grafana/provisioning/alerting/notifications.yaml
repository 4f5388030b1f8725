# Written by `make grafana` from deploy/grafana/generator. Do not edit.
apiVersion: 1
contactPoints:
- orgId: 1
  name: faultstream
  receivers:
  - settings:
      url: ${FAULTSTREAM_WEBHOOK_URL}#faultstream
    type: webhook
    uid: faultstream
