# Eight faults on each of the six services. An injection takes about 20 seconds.
name: sandbox
target: sandbox
telemetry: {step: 0.5s}
load: {timeout: 2s}  # Shorter than a fault, so that a paused gateway costs errors.
phases: {warmup: 2s, baseline: 7s, fault: 4s, recovery: 4s}
budget: 10

targets: [gateway, compose, timeline, graph, storage, user]
templates:
  - fault: {kind: kill}
  - fault: {kind: pause}
  - fault: {kind: latency, delay: 20ms, jitter: 5ms}
  - fault: {kind: latency, delay: 300ms, jitter: 50ms}
  - fault: {kind: loss, percent: 10}
  - fault: {kind: cpu, percent: 80}
  - fault: {kind: memory, size_mb: 64}
  - fault: {kind: http-error, percent: 50}
