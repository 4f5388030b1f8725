{{- $experiment := .Values.experiment }}
{{- if $experiment.definition }}
{{- $namespaces := $experiment.definition.target.namespaces }}
{{- $files := merge (dict "experiment.yaml" (toYaml $experiment.definition)) $experiment.files }}
{{- $claim := $experiment.claim | default (include "faultstream.ownClaim" (list . "experiment")) }}
{{- $pod := dict "root" . "component" "experiment" "api" true "files" $files "claim" $claim }}
{{- $rules := include "faultstream.rules.inject" $experiment }}
{{ include "faultstream.account" (dict "root" . "component" "experiment" "namespaces" $namespaces "rules" $rules) }}
{{ include "faultstream.storage" (list . "experiment") }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "faultstream.metadata" (list . "experiment") | nindent 2 }}
data:
  {{- toYaml $files | nindent 2 }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "faultstream.metadata" (list . "experiment") | nindent 2 }}
spec:
  schedule: {{ quote $experiment.schedule }}
  timeZone: {{ quote $experiment.timeZone }}
  suspend: {{ $experiment.suspend }}
  # Faults come one run at a time, at the hour that was chosen, and a verdict of fail is not retried.
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 300
  jobTemplate:
    spec:
      backoffLimit: 0
      activeDeadlineSeconds: {{ int $experiment.deadlineSeconds }}
      template:
        {{- include "faultstream.pod" $pod | nindent 8 }}
          restartPolicy: Never
          # To remove the fault, wait for the verdict, write the report and upload it.
          terminationGracePeriodSeconds: 300
          initContainers:
            # A killed pod may have taken its journal with it, so the cluster is searched too.
            - name: cleanup
              args:
                - cleanup
                {{- range $namespaces }}
                - --namespace={{ . }}
                {{- end }}
              {{- include "faultstream.container" $pod | nindent 14 }}
          containers:
            - name: experiment
              args: [run, /etc/faultstream/experiment.yaml]
              {{- include "faultstream.container" $pod | nindent 14 }}
              {{- include "faultstream.settings" $pod | nindent 14 }}
{{- end }}
