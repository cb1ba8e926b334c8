# These hold only where the cluster's network plugin enforces NetworkPolicy.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: default-deny, namespace: ampoule-cells}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: link, namespace: ampoule-cells}
spec:
  podSelector: {}
  policyTypes: [Egress]
  egress:
    - to:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: ampoule}}
          podSelector: {matchLabels: {app.kubernetes.io/name: ampoule}}
      ports: [{port: 3218}]
---
# For pools with `network: true`: DNS and public addresses. Add any other range that is yours.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: internet, namespace: ampoule-cells}
spec:
  podSelector: {matchLabels: {ampoule.dev/network: "true"}}
  policyTypes: [Egress]
  egress:
    - to:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}
          podSelector: {matchLabels: {k8s-app: kube-dns}}
      ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except:
              - 10.0.0.0/8
              - 100.64.0.0/10
              - 168.63.129.16/32 # Azure's host agent, which hands out the node's credentials
              - 169.254.0.0/16
              - 172.16.0.0/12
              - 192.0.0.0/24
              - 192.168.0.0/16
              - 198.18.0.0/15
              - 224.0.0.0/3 # multicast, and the reserved range that some clusters give to pods
---
# Cells reach the link and nothing else. The API, /metrics included, is open to namespaces with the
# label below.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: control-plane, namespace: ampoule}
spec:
  podSelector: {}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: ampoule-cells}}
      ports: [{port: 3218}]
    - from:
        - namespaceSelector: {matchLabels: {ampoule.dev/client: "true"}}
      ports: [{port: 3217}]
