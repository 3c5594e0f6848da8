{{/* It takes the release's name and a component. */}}
{{- define "actiond.labels" -}}
{ app.kubernetes.io/name: actiond, app.kubernetes.io/instance: {{ index . 0 | quote }}, app.kubernetes.io/component: {{ index . 1 }} }
{{- end }}

{{- define "actiond.containerSecurity" -}}
{ allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: [ALL] } }
{{- end }}

{{/* It takes a user's number. */}}
{{- define "actiond.podSecurity" -}}
{ runAsNonRoot: true, runAsUser: {{ . }}, runAsGroup: {{ . }}, fsGroup: {{ . }}, seccompProfile: { type: RuntimeDefault } }
{{- end }}

{{/* The operator's settings, with what depends on the cluster put in. */}}
{{- define "actiond.settings" -}}
{{- $settings := required "give the settings, with --set-file settings=actiond.toml" .Values.settings | fromToml }}
{{- with $settings.Error }}{{ fail (printf "`settings` is not TOML: %s" .) }}{{ end }}
{{- $gate := $settings.gate | default dict }}
{{- $executor := $settings.executor | default dict }}
{{- if gt (len ($gate.policy | default list)) 1 }}{{ fail "the chart takes one policy file; join yours, and remove `policy` from [gate]" }}{{ end }}
{{- $store := .Values.postgresql.url | default (printf "postgres://actiond@%s-postgresql/actiond?sslmode=disable" .Release.Name) }}
{{- $_ := mergeOverwrite $gate (dict "store" $store "policy" (list "policy.toml")) }}
{{- $_ = mergeOverwrite $gate (dict "agent_listen" "0.0.0.0:8787" "review_listen" "0.0.0.0:8788" "executor_listen" "0.0.0.0:8786") }}
{{- if .Values.tls.secretName }}
  {{- range list "agent_tls" "review_tls" "executor_tls" }}
    {{- $_ = set $gate . (dict "cert_file" "/run/actiond/tls/tls.crt" "key" "listener_key") }}
  {{- end }}
  {{- $_ = mergeOverwrite $settings (dict "secrets" (dict "listener_key" (dict "file" "/run/actiond/tls/tls.key"))) }}
  {{- $_ = mergeOverwrite $executor (dict "gate_url" (printf "https://%s-gate:8786" .Release.Name) "ca_file" "/run/actiond/tls/ca.crt") }}
{{- else if .Values.tls.allowCleartext }}
  {{- $_ = set $gate "allow_cleartext" true }}
  {{- $_ = mergeOverwrite $executor (dict "gate_url" (printf "http://%s-gate:8786" .Release.Name) "allow_cleartext" true) }}
{{- else }}
  {{- fail "tokens would travel in clear; set tls.secretName, or tls.allowCleartext if a service mesh encrypts them" }}
{{- end }}
{{- $_ = set $settings "gate" $gate }}
{{- $_ = set $settings "executor" $executor }}
{{- toToml $settings }}
{{- end }}
