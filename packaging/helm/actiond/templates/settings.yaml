apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-settings
data:
  actiond.toml: {{ include "actiond.settings" . | toJson }}
  policy.toml: {{ required "give the policy, with --set-file policy=policy.toml" .Values.policy | toJson }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-files
data: {{ toJson .Values.files }}
