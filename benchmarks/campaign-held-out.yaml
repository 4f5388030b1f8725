# A second space for comparing the strategies. It shares no template with the sandbox's example, has
# more load and a signal of its own, and is sparse like the study's: a template meets four services of the six.
name: held-out
target: sandbox
telemetry: {step: 0.5s}
load: {rate: 40, timeout: 2s}
phases: {warmup: 2s, baseline: 7s, fault: 4s, recovery: 4s}
budget: 10

checks:
  - {name: slow median, series: 'load_latency_ms{quantile="0.5"}', below: 100, during: fault}

templates:
  - {fault: {kind: partition}, targets: [gateway, compose, timeline, graph]}
  - {fault: {kind: pause, duration: 2s}, targets: [storage, user, gateway, compose]}
  - {fault: {kind: latency, delay: 5ms}, targets: [timeline, graph, storage, user]}
  - {fault: {kind: latency, delay: 150ms}, targets: [gateway, compose, timeline, graph]}
  - {fault: {kind: loss, percent: 40}, targets: [storage, user, gateway, compose]}
  - {fault: {kind: http-error, percent: 15}, targets: [timeline, graph, storage, user]}
  - {fault: {kind: http-error, abort: true}, targets: [gateway, compose, timeline, graph]}
  - {fault: {kind: cpu, percent: 40}, targets: [storage, user, gateway, compose]}
  - {fault: {kind: memory, size_mb: 32}, targets: [timeline, graph, storage, user]}
