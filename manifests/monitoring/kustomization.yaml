# For the Prometheus Operator, and for Grafana's dashboard sidecar. Without them, load
# alerts.yaml as a rule file and import dashboard.json.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: discovery-system
resources:
  - service-monitor.yaml
  - prometheus-rule.yaml
configMapGenerator:
  - name: discovery-controller-dashboard
    files:
      - discovery-controller.json=dashboard.json
    options:
      disableNameSuffixHash: true
      labels:
        app.kubernetes.io/name: discovery-controller
        grafana_dashboard: "1"
