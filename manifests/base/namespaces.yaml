# Cells have a namespace of their own: whoever can create pods in one can read all of its Secrets.
apiVersion: v1
kind: Namespace
metadata:
  name: ampoule
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: Namespace
metadata:
  name: ampoule-cells
  labels:
    pod-security.kubernetes.io/enforce: restricted
