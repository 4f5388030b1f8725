{{/*
The name of the PersistentVolumeClaim that the chart makes for a part, or nothing. Takes (list $ component).
The watcher's run must outlive its pod, and so must an experiment's results unless they are uploaded.
*/}}
{{- define "faultstream.ownClaim" -}}
{{- $root := first . -}}
{{- $values := $root.Values -}}
{{- $needed := or (eq (last .) "watcher") (not $values.upload) -}}
{{- $enabled := dig "enabled" true (default dict $values.storage) -}}
{{- if and $needed $enabled (not (get $values (last .)).claim) -}}
{{ include "faultstream.name" $root }}-{{ last . }}
{{- end -}}
{{- end }}

{{/* That claim itself. Takes the same list. */}}
{{- define "faultstream.storage" -}}
{{- $storage := default dict (first .).Values.storage -}}
{{- if include "faultstream.ownClaim" . -}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "faultstream.metadata" . | nindent 2 }}
  annotations:
    # Recordings cannot be made again, so they outlive `helm uninstall` too.
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with $storage.className }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ $storage.size | default "10Gi" | quote }}}
{{- end -}}
{{- end }}
