# A made-up web shop: the component versions below acme.org/, children before their parents.
# `charts`, `images` and `wheels` become resources, at the component's version unless they
# give their own; `uses` become references.

base/alpine:
  labels: {team: platform, tier: base}
  versions:
    3.19.4: {images: [alpine]}
    3.21.2: {images: [alpine]}

data/postgres:
  labels: {team: data, tier: storage}
  versions:
    15.8.0:
      images: [postgres, "postgres-exporter:0.15.0"]
      uses: ["base/alpine:3.19.4"]
    16.4.0:
      images: [postgres, "postgres-exporter:0.16.0"]
      uses: ["base/alpine:3.21.2"]

data/postgres-operator:
  labels: {team: data, tier: storage}
  versions:
    1.12.2:
      charts: [postgres-operator]
      images: [postgres-operator]
      uses: ["data/postgres:15.8.0"]
    1.13.0:
      charts: [postgres-operator]
      images: [postgres-operator, "pgbouncer:1.23.1"]
      uses: ["data/postgres:15.8.0", "data/postgres:16.4.0"]

data/redis:
  labels: {team: data, tier: storage}
  versions:
    7.2.5:
      charts: [redis]
      images: [redis]
      uses: ["base/alpine:3.21.2"]

platform/gateway:
  labels: {team: platform, tier: edge}
  versions:
    0.9.3:
      charts: [gateway]
      images: [gateway, "envoy:1.30.4"]
    0.10.0:
      charts: [gateway]
      images: [gateway, "envoy:1.31.2"]

shop/storefront:
  labels: {team: web, tier: frontend}
  versions:
    2.9.0:
      charts: [storefront]
      images: [storefront, "nginx:1.26.1"]
      uses: ["base/alpine:3.19.4"]
    2.10.1:
      charts: [storefront]
      images: [storefront, "nginx:1.27.2"]
      uses: ["base/alpine:3.21.2"]
    3.0.0-beta.2:
      charts: [storefront]
      images: [storefront]
      uses: ["base/alpine:3.21.2"]

shop/cart:
  labels: {team: orders, tier: backend}
  versions:
    1.4.2:
      charts: [cart]
      images: [cart]
      uses: ["data/redis:7.2.5"]

shop/payments:
  labels: {team: payments, tier: backend, pci: true}
  versions:
    3.1.0:
      charts: [payments]
      images: [payments]
      uses: ["data/postgres-operator:1.12.2"]
    3.2.0:
      charts: [payments]
      images: [payments, payments-migrations]
      uses: ["data/postgres-operator:1.13.0"]

shop/checkout:
  labels: {team: orders, tier: backend}
  versions:
    1.7.0:
      charts: [checkout]
      images: [checkout]
      uses: ["shop/cart:1.4.2", "shop/payments:3.1.0"]
    1.8.0:
      charts: [checkout]
      images: [checkout]
      uses: ["shop/cart:1.4.2", "shop/payments:3.2.0"]

shop/search:
  labels: {team: web, tier: backend}
  versions:
    0.4.0-build.516:
      charts: [search]
      images: [search]
      wheels: ["acme-ranking:2.1.post1"]
      uses: ["data/redis:7.2.5"]

shop:
  labels: {team: release, tier: product}
  versions:
    1.0.0:
      charts: [shop]
      uses:
        - platform/gateway:0.9.3
        - shop/storefront:2.9.0
        - shop/cart:1.4.2
        - shop/checkout:1.7.0
    1.1.0:
      charts: [shop]
      uses:
        - platform/gateway:0.10.0
        - shop/storefront:2.10.1
        - shop/cart:1.4.2
        - shop/checkout:1.8.0
        - shop/search:0.4.0-build.516
    2.0.0-rc.1:
      charts: [shop]
      uses:
        - platform/gateway:0.10.0
        - shop/storefront:3.0.0-beta.2
        - shop/checkout:1.8.0
        - shop/search:0.4.0-build.516
