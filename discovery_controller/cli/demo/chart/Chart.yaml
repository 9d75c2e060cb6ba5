apiVersion: v2
name: newsletter
version: 1.0.0
