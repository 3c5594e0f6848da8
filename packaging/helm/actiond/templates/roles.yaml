{{- if eq .Values.gate.secretName .Values.executor.secretName }}
{{- fail "the gate and the executors each need a Secret of their own" }}
{{- end }}
{{- $scheme := ternary "HTTP" "HTTPS" (empty .Values.tls.secretName) }}
{{- range $role := list "gate" "executor" }}
{{- $own := get $.Values $role }}
{{- $labels := include "actiond.labels" (list $.Release.Name $role) }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $.Release.Name }}-{{ $role }}
  labels: {{ $labels }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $.Release.Name }}-{{ $role }}
  labels: {{ $labels }}
spec:
  replicas: {{ $own.replicas }}
  selector:
    matchLabels: {{ $labels }}
  template:
    metadata:
      labels: {{ $labels }}
      annotations:
        # A change to the settings or the policy replaces the pods.
        checksum/settings: {{ include (print $.Template.BasePath "/settings.yaml") $ | sha256sum | quote }}
    spec:
      serviceAccountName: {{ $.Release.Name }}-{{ $role }}
      automountServiceAccountToken: {{ $own.mountServiceAccountToken }}
      enableServiceLinks: false
      imagePullSecrets: {{ toJson $.Values.imagePullSecrets }}
      securityContext: {{ include "actiond.podSecurity" 65532 }}
      # Runs in flight finish and are recorded, and one that is cut off may end `unknown`.
      terminationGracePeriodSeconds: 120
      containers:
        - name: {{ $role }}
          image: {{ required "set `image` to where you pushed the image" $.Values.image | quote }}
          args: [serve, --role, {{ $role }}, --json]
          env: {{ prepend $own.env (dict "name" "CREDENTIALS_DIRECTORY" "value" "/run/actiond/secrets") | toJson }}
          securityContext: {{ include "actiond.containerSecurity" . }}
          resources: {{ toJson $own.resources }}
          {{- if eq $role "gate" }}
          ports:
            - { name: agent, containerPort: 8787 }
            - { name: review, containerPort: 8788 }
            - { name: executor, containerPort: 8786 }
          # A long history takes a while to migrate.
          startupProbe:
            httpGet: { path: /healthz, port: agent, scheme: {{ $scheme }} }
            periodSeconds: 2
            failureThreshold: 1800
          livenessProbe:
            httpGet: { path: /healthz, port: agent, scheme: {{ $scheme }} }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: agent, scheme: {{ $scheme }} }
            timeoutSeconds: 5
          {{- else }}
          # An executor listens on nothing. This stops a rollout whose executors lack a secret or a component.
          # It stops no executor, which still runs the actions that it can.
          readinessProbe:
            exec: { command: [actiond, check, --role, executor] }
            periodSeconds: 60
            timeoutSeconds: 600
          {{- end }}
          volumeMounts:
            - { name: settings, mountPath: /etc/actiond/actiond.toml, subPath: actiond.toml, readOnly: true }
            {{- if eq $role "gate" }}
            - { name: settings, mountPath: /etc/actiond/policy.toml, subPath: policy.toml, readOnly: true }
            {{- end }}
            - { name: files, mountPath: /etc/actiond/files, readOnly: true }
            - { name: secrets, mountPath: /run/actiond/secrets, readOnly: true }
            - { name: tmp, mountPath: /tmp }
            {{- if $.Values.tls.secretName }}
            - { name: tls, mountPath: /run/actiond/tls, readOnly: true }
            {{- end }}
            {{- if $.Values.handlersVolume }}
            - { name: handlers, mountPath: /etc/actiond/handlers, readOnly: true }
            {{- end }}
      volumes:
        - name: settings
          configMap: { name: {{ $.Release.Name }}-settings }
        - name: files
          configMap: { name: {{ $.Release.Name }}-files }
        - name: secrets
          secret: { secretName: {{ $own.secretName | quote }}, defaultMode: 288, items: {{ toJson $own.secretItems }} }
        - name: tmp
          emptyDir: {}
        {{- with $.Values.tls.secretName }}
        - name: tls
          secret:
            secretName: {{ quote . }}
            defaultMode: 288
            {{- if eq $role "executor" }}
            items: [{ key: ca.crt, path: ca.crt }]
            {{- end }}
        {{- end }}
        {{- with $.Values.handlersVolume }}
        - {{ merge (dict "name" "handlers") . | toJson }}
        {{- end }}
{{- end }}
