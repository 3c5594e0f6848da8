{{- $labels := include "actiond.labels" (list .Release.Name "gate") }}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-gate
  labels: {{ $labels }}
spec:
  selector: {{ $labels }}
  ports:
    - { name: agent, port: 8787 }
    - { name: review, port: 8788 }
    - { name: executor, port: 8786 }
