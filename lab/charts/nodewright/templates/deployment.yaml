{{- if eq .Release.Namespace "default" }}
{{- fail "NodeWright cannot be installed in namespace default" }}
{{- end }}
{{- $manager := .Values.controllerManager }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-controller-manager
  namespace: {{ .Release.Namespace }}
  labels:
    control-plane: controller-manager
    app.kubernetes.io/part-of: nodewright
    app.kubernetes.io/instance: {{ .Release.Name }}
    helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
  annotations:
    lab.gpufleet.io/cleanup: {{ quote .Values.cleanup.enabled }}
spec:
  replicas: {{ $manager.replicas }}
  selector:
    matchLabels: {control-plane: controller-manager}
  template:
    metadata:
      labels: {control-plane: controller-manager}
    spec:
      tolerations: {{ toJson $manager.tolerations }}
      nodeSelector: {{ toJson $manager.selectors }}
      containers:
        - name: manager
          image: {{ $manager.manager.image.repository }}:{{ .Chart.AppVersion }}
          env:
            - {name: AGENT_IMAGE, value: {{ quote $manager.manager.agent.repository }}}
            - {name: PAUSE_IMAGE, value: {{ quote $manager.manager.env.pauseImage }}}
            - {name: IMAGE_PULL_SECRET, value: {{ quote .Values.imagePullSecret }}}
            - {name: RUNTIME_REQUIRED_TAINT, value: {{ quote $manager.manager.env.runtimeRequiredTaint }}}
