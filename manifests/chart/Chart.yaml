apiVersion: v2
name: discovery-controller
description: Publishes filtered views of Open Component Model graphs as Kubernetes objects
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
