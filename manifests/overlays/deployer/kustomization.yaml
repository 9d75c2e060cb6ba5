# The default install, plus the Deployer kind's controller and its rights.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../default
components:
  - ../../components/deployer
