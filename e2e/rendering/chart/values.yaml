size: 1
image: shop:1
extra: default
cache:
  enabled: true
