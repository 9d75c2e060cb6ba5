# Where the image was built. The demo replaces this with its place in the demo's own registry.
image: registry.acme.example/images/newsletter:1.0.0
