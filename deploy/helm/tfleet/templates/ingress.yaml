{{- if .Values.ingress.enabled }}
{{- $host := required "ingress.host is needed" .Values.ingress.host -}}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "tfleet.metadata" (list . "dispatcher") | nindent 2 }}
  {{- /* An event can have 8 MiB, and ingress-nginx takes 1 unless told. */}}
  {{- $annotations := dict "nginx.ingress.kubernetes.io/proxy-body-size" "9m" }}
  annotations: {{- merge (dict) .Values.ingress.annotations $annotations | toYaml | nindent 4 }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if .Values.ingress.tls }}
  tls:
    - hosts: [{{ quote $host }}]
      {{- with .Values.ingress.tlsSecret }}
      secretName: {{ quote . }}
      {{- end }}
  {{- end }}
  rules:
    - host: {{ quote $host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "tfleet.name" . }}-dispatcher
                port: {name: http}
{{- end }}
