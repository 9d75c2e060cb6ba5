# The default install, plus the Installation kind's controller and its rights.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../default
components:
  - ../../components/installation
