{{- if not .Values.postgresql.url }}
{{- $labels := include "actiond.labels" (list .Release.Name "postgresql") }}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-postgresql
  labels: {{ $labels }}
spec:
  selector: {{ $labels }}
  ports: [{ port: 5432 }]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}-postgresql
  labels: {{ $labels }}
spec:
  serviceName: {{ .Release.Name }}-postgresql
  selector:
    matchLabels: {{ $labels }}
  template:
    metadata:
      labels: {{ $labels }}
    spec:
      automountServiceAccountToken: false
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      securityContext: {{ include "actiond.podSecurity" 999 }}
      containers:
        - name: postgresql
          image: {{ quote .Values.postgresql.image }}
          env:
            - { name: POSTGRES_USER, value: actiond }
            - { name: POSTGRES_PASSWORD_FILE, value: /run/password/store_password }
            - { name: PGDATA, value: /var/lib/postgresql/data/actiond }
          securityContext: {{ include "actiond.containerSecurity" . }}
          resources: {{ toJson .Values.postgresql.resources }}
          readinessProbe:
            exec: { command: [pg_isready, --host, 127.0.0.1, --username, actiond] }
          volumeMounts:
            - { name: data, mountPath: /var/lib/postgresql/data }
            - { name: password, mountPath: /run/password, readOnly: true }
            - { name: sockets, mountPath: /var/run/postgresql }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: password
          secret:
            secretName: {{ quote .Values.gate.secretName }}
            items: [{ key: store_password, path: store_password }]
        - { name: sockets, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.postgresql.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: { storage: {{ quote .Values.postgresql.storage }} }
{{- end }}
