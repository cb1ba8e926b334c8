# The nodes' container runtime must have a handler of this name that runs runsc.
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: gvisor}
handler: runsc
