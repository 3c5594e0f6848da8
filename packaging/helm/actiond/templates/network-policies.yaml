{{- define "actiond.usualEgress" -}}
# The second peer is the usual address of NodeLocal DNSCache.
- to: [{ namespaceSelector: {} }, { ipBlock: { cidr: 169.254.20.10/32 } }]
  ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
- to:
    - ipBlock: { cidr: 0.0.0.0/0, except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16] }
    - ipBlock: { cidr: "2000::/3" }
  ports: [{ port: 443 }]
{{- end }}

{{- if .Values.networkPolicy.enabled }}
{{- $gate := include "actiond.labels" (list .Release.Name "gate") }}
{{- $executor := include "actiond.labels" (list .Release.Name "executor") }}
{{- $postgresql := include "actiond.labels" (list .Release.Name "postgresql") }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}-gate
spec:
  podSelector: { matchLabels: {{ $gate }} }
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{ podSelector: { matchLabels: {{ $executor }} } }]
      ports: [{ port: 8786 }]
    # A rule with no peers would admit everyone, so it is left out.
    {{- with .Values.networkPolicy.agents }}
    - from: {{ toJson . }}
      ports: [{ port: 8787 }]
    {{- end }}
    {{- with .Values.networkPolicy.reviewers }}
    - from: {{ toJson . }}
      ports: [{ port: 8788 }]
    {{- end }}
  egress:
    {{- include "actiond.usualEgress" . | nindent 4 }}
    - to: [{ podSelector: { matchLabels: {{ $postgresql }} } }]
      ports: [{ port: 5432 }]
    {{- range .Values.networkPolicy.gateEgress }}
    - {{ toJson . }}
    {{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}-executor
spec:
  podSelector: { matchLabels: {{ $executor }} }
  policyTypes: [Ingress, Egress]
  egress:
    {{- include "actiond.usualEgress" . | nindent 4 }}
    - to: [{ podSelector: { matchLabels: {{ $gate }} } }]
      ports: [{ port: 8786 }]
    {{- range .Values.networkPolicy.executorEgress }}
    - {{ toJson . }}
    {{- end }}
{{- if not .Values.postgresql.url }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}-postgresql
spec:
  podSelector: { matchLabels: {{ $postgresql }} }
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{ podSelector: { matchLabels: {{ $gate }} } }]
      ports: [{ port: 5432 }]
{{- end }}
{{- end }}
