{{- $watcher := .Values.watcher }}
{{- if $watcher.namespaces }}
{{- $files := ternary dict (dict "queries.yaml" (toYaml $watcher.queries)) (empty $watcher.queries) }}
{{- $claim := $watcher.claim | default (include "faultstream.ownClaim" (list . "watcher")) }}
{{- $pod := dict "root" . "component" "watcher" "api" $watcher.observe "files" $files "claim" $claim }}
{{- $observed := ternary $watcher.namespaces list $watcher.observe }}
{{- $rules := include "faultstream.rules.observe" . }}
{{ include "faultstream.account" (dict "root" . "component" "watcher" "namespaces" $observed "rules" $rules) }}
{{ include "faultstream.storage" (list . "watcher") }}
{{- if $files }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "faultstream.metadata" (list . "watcher") | nindent 2 }}
data:
  {{- toYaml $files | nindent 2 }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "faultstream.metadata" (list . "watcher") | nindent 2 }}
spec:
  # The new pod goes on with the old one's run, so the old one must first let go of the folder and the volume.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "faultstream.selector" . | nindent 6 }}
      app.kubernetes.io/component: watcher
  template:
    {{- include "faultstream.pod" $pod | nindent 4 }}
      # To save the run, write the report and upload it.
      terminationGracePeriodSeconds: 300
      containers:
        - name: watcher
          args:
            - watch
            - --name={{ .Release.Name }}
            - --out=/data/watch
            - --resume
            - {{ print "--prometheus=" $watcher.prometheus | quote }}
            - --since={{ $watcher.since }}
            {{- range $watcher.namespaces }}
            - --namespace={{ . }}
            {{- end }}
            {{- if $watcher.observe }}
            - --observe
            {{- end }}
            {{- if $files }}
            - --queries=/etc/faultstream/queries.yaml
            {{- end }}
            {{- range $watcher.args }}
            - {{ quote . }}
            {{- end }}
          {{- include "faultstream.container" $pod | nindent 10 }}
          {{- include "faultstream.settings" $pod | nindent 10 }}
          {{- include "faultstream.probes" . | nindent 10 }}
{{- end }}
