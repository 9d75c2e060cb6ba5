# What the demo publishes as the resource `manifests` of acme.org/promotions. The order does not
# matter: the Coupon is applied after its CRD, and deleted before it.
apiVersion: promotions.acme.example/v1
kind: Coupon
metadata:
  name: welcome
spec:
  percent: 10
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: promotions
data:
  currency: EUR
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: coupons.promotions.acme.example
spec:
  group: promotions.acme.example
  names: {kind: Coupon, plural: coupons}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                percent: {type: integer}
