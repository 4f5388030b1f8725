# Written by `make grafana` from deploy/grafana/generator. Do not edit.
apiVersion: 1
groups:
- orgId: 1
  name: faultstream
  folder: faultstream
  interval: 10s
  rules:
  - condition: firing
    data:
    - datasourceUid: prometheus
      model:
        expr: |-
          group by (run, suspect) (
            (
              faultstream_alert_suspect{cause="fault"}
              or max by (run, detector, suspect) (faultstream_alert_start_timestamp_seconds{cause="fault"})
              unless max by (run, detector, suspect) (faultstream_alert_start_timestamp_seconds{cause="fault"})
                == max by (run, detector, suspect) (max_over_time(faultstream_alert_start_timestamp_seconds{cause="fault"}[5m] offset 45s))
            )
            and on (run, detector) faultstream_run_info
          )
          and on (run) time() - faultstream_window_timestamp_seconds < 600
        datasource:
          type: prometheus
          uid: prometheus
        instant: true
        range: false
        refId: query
      refId: query
      relativeTimeRange:
        from: 60
        to: 0
    - datasourceUid: __expr__
      model:
        conditions:
        - evaluator:
            params:
            - 0
            type: gt
        expression: query
        type: threshold
        datasource:
          type: __expr__
          uid: __expr__
        refId: firing
      refId: firing
      relativeTimeRange:
        from: 60
        to: 0
    execErrState: Error
    for: 0s
    noDataState: OK
    title: FaultstreamImpactDetected
    annotations:
      summary: A fault is having an impact, and the suspect is {{ or .Labels.suspect "unknown" }}
      description: In run {{ .Labels.run }}, an alert opened while a fault was in effect.
    labels:
      severity: warning
    notification_settings:
      receiver: faultstream
      group_by:
      - alertname
      - grafana_folder
      - run
      group_interval: 10s
      group_wait: 5s
      repeat_interval: 4h
    uid: faultstream-impactdetected
  - condition: firing
    data:
    - datasourceUid: prometheus
      model:
        expr: |-
          group by (run, suspect) (
            (
              faultstream_alert_suspect{cause="none"}
              or max by (run, detector, suspect) (faultstream_alert_start_timestamp_seconds{cause="none"})
              unless max by (run, detector, suspect) (faultstream_alert_start_timestamp_seconds{cause="none"})
                == max by (run, detector, suspect) (max_over_time(faultstream_alert_start_timestamp_seconds{cause="none"}[5m] offset 45s))
            )
            and on (run, detector) faultstream_run_info
          )
          and on (run) time() - faultstream_window_timestamp_seconds < 600
        datasource:
          type: prometheus
          uid: prometheus
        instant: true
        range: false
        refId: query
      refId: query
      relativeTimeRange:
        from: 60
        to: 0
    - datasourceUid: __expr__
      model:
        conditions:
        - evaluator:
            params:
            - 0
            type: gt
        expression: query
        type: threshold
        datasource:
          type: __expr__
          uid: __expr__
        refId: firing
      refId: firing
      relativeTimeRange:
        from: 60
        to: 0
    execErrState: Error
    for: 0s
    noDataState: OK
    title: FaultstreamAnomalyWithoutFault
    annotations:
      summary: An anomaly began with no fault running, and the suspect is {{ or .Labels.suspect "unknown" }}
      description: In run {{ .Labels.run }}, no fault on record explains it. It may be a real incident.
    labels:
      severity: critical
    notification_settings:
      receiver: faultstream
      group_by:
      - alertname
      - grafana_folder
      - run
      group_interval: 10s
      group_wait: 5s
      repeat_interval: 4h
    uid: faultstream-anomalywithoutfault
  - condition: firing
    data:
    - datasourceUid: prometheus
      model:
        expr: |-
          group by (run, fault, target, kind) (
            (
              faultstream_fault_start_timestamp_seconds
                < on (run) group_left () max by (run) (faultstream_window_timestamp_seconds) - 60
              or faultstream_fault_detected == 0
            )
            unless faultstream_fault_end_timestamp_seconds
              < on (run) group_left () max by (run) (faultstream_window_timestamp_seconds) - 120
            unless on (run, fault) faultstream_fault_detection_delay_seconds{detector!="clock"}
          )
          and on (run) time() - faultstream_window_timestamp_seconds < 600
        datasource:
          type: prometheus
          uid: prometheus
        instant: true
        range: false
        refId: query
      refId: query
      relativeTimeRange:
        from: 60
        to: 0
    - datasourceUid: __expr__
      model:
        conditions:
        - evaluator:
            params:
            - 0
            type: gt
        expression: query
        type: threshold
        datasource:
          type: __expr__
          uid: __expr__
        refId: firing
      refId: firing
      relativeTimeRange:
        from: 60
        to: 0
    execErrState: Error
    for: 0s
    noDataState: OK
    title: FaultstreamFaultUnnoticed
    annotations:
      summary: No detector noticed {{ .Labels.kind }} on {{ .Labels.target }}
      description: In run {{ .Labels.run }}, either it did no harm or the telemetry does not show it.
    labels:
      severity: warning
    notification_settings:
      receiver: faultstream
      group_by:
      - alertname
      - grafana_folder
      - run
      group_interval: 10s
      group_wait: 5s
      repeat_interval: 4h
    uid: faultstream-faultunnoticed
  - condition: firing
    data:
    - datasourceUid: prometheus
      model:
        expr: |-
          group by (run, fault, target, kind) (
            faultstream_fault_overdue_seconds > 30
          )
          and on (run) time() - faultstream_window_timestamp_seconds < 600
        datasource:
          type: prometheus
          uid: prometheus
        instant: true
        range: false
        refId: query
      refId: query
      relativeTimeRange:
        from: 60
        to: 0
    - datasourceUid: __expr__
      model:
        conditions:
        - evaluator:
            params:
            - 0
            type: gt
        expression: query
        type: threshold
        datasource:
          type: __expr__
          uid: __expr__
        refId: firing
      refId: firing
      relativeTimeRange:
        from: 60
        to: 0
    execErrState: Error
    for: 0s
    noDataState: OK
    title: FaultstreamFaultOverdue
    annotations:
      summary: '{{ .Labels.kind }} on {{ .Labels.target }} has outlived its end'
      description: In run {{ .Labels.run }}, it is still in effect. Remove it, or run faultstream cleanup.
    labels:
      severity: critical
    notification_settings:
      receiver: faultstream
      group_by:
      - alertname
      - grafana_folder
      - run
      group_interval: 10s
      group_wait: 5s
      repeat_interval: 4h
    uid: faultstream-faultoverdue
  - condition: firing
    data:
    - datasourceUid: prometheus
      model:
        expr: |-
          group by (run, fault, target, kind) (
            faultstream_fault_unrecovered_seconds > 60
            or faultstream_fault_unrecovered_seconds and on (run) faultstream_verdict
          )
          and on (run) time() - faultstream_window_timestamp_seconds < 600
        datasource:
          type: prometheus
          uid: prometheus
        instant: true
        range: false
        refId: query
      refId: query
      relativeTimeRange:
        from: 60
        to: 0
    - datasourceUid: __expr__
      model:
        conditions:
        - evaluator:
            params:
            - 0
            type: gt
        expression: query
        type: threshold
        datasource:
          type: __expr__
          uid: __expr__
        refId: firing
      refId: firing
      relativeTimeRange:
        from: 60
        to: 0
    execErrState: Error
    for: 0s
    noDataState: OK
    title: FaultstreamNoRecovery
    annotations:
      summary: The system has not recovered from {{ .Labels.kind }} on {{ .Labels.target }}
      description: In run {{ .Labels.run }}, the fault is gone but the system is not back at its baseline.
    labels:
      severity: critical
    notification_settings:
      receiver: faultstream
      group_by:
      - alertname
      - grafana_folder
      - run
      group_interval: 10s
      group_wait: 5s
      repeat_interval: 4h
    uid: faultstream-norecovery
  - condition: firing
    data:
    - datasourceUid: prometheus
      model:
        expr: |-
          group by (run, source) (
            time() - faultstream_source_timestamp_seconds
              > on (run) group_left () 30 + 2 * max by (run) (faultstream_step_seconds)
            and faultstream_source_timestamp_seconds == faultstream_source_timestamp_seconds offset 45s
          )
        datasource:
          type: prometheus
          uid: prometheus
        instant: true
        range: false
        refId: query
      refId: query
      relativeTimeRange:
        from: 60
        to: 0
    - datasourceUid: __expr__
      model:
        conditions:
        - evaluator:
            params:
            - 0
            type: gt
        expression: query
        type: threshold
        datasource:
          type: __expr__
          uid: __expr__
        refId: firing
      refId: firing
      relativeTimeRange:
        from: 60
        to: 0
    execErrState: Error
    for: 0s
    noDataState: OK
    title: FaultstreamTelemetrySilent
    annotations:
      summary: The source {{ .Labels.source }} has gone silent
      description: Run {{ .Labels.run }} gets no values from it. Check the source, the command and Kafka.
    labels:
      severity: critical
    notification_settings:
      receiver: faultstream
      group_by:
      - alertname
      - grafana_folder
      - run
      group_interval: 10s
      group_wait: 5s
      repeat_interval: 4h
    uid: faultstream-telemetrysilent
  - condition: firing
    data:
    - datasourceUid: prometheus
      model:
        expr: |-
          group by (job, instance, problem) (
            label_replace(
              up{job=~".*faultstream.*"} == 0
              or group by (job) (max_over_time(up{job=~".*faultstream.*"}[1h])) unless on (job) up,
              "problem", "down", "", ""
            )
            or label_replace(
              faultstream_lag_records > 1000
              or faultstream_lag_records > 0
                and on (job, instance) (faultstream_lag_seconds - faultstream_step_seconds > 45 < 600),
              "problem", "lagging", "", ""
            )
          )
        datasource:
          type: prometheus
          uid: prometheus
        instant: true
        range: false
        refId: query
      refId: query
      relativeTimeRange:
        from: 60
        to: 0
    - datasourceUid: __expr__
      model:
        conditions:
        - evaluator:
            params:
            - 0
            type: gt
        expression: query
        type: threshold
        datasource:
          type: __expr__
          uid: __expr__
        refId: firing
      refId: firing
      relativeTimeRange:
        from: 60
        to: 0
    execErrState: Error
    for: 30s
    noDataState: OK
    title: FaultstreamWorkerUnhealthy
    annotations:
      summary: The worker {{ or .Labels.instance .Labels.job }} is {{ .Labels.problem }}
      description: Its runs are scored late or not at all, and so are their alerts.
    labels:
      severity: critical
    notification_settings:
      receiver: faultstream
      group_by:
      - alertname
      - grafana_folder
      - run
      group_interval: 10s
      group_wait: 5s
      repeat_interval: 4h
    uid: faultstream-workerunhealthy
