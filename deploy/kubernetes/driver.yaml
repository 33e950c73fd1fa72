apiVersion: v1
kind: Namespace
metadata:
  name: berth
  labels:
    # For the node's pod, which maps and mounts.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: berth.csi
spec:
  attachRequired: true
  fsGroupPolicy: File
  podInfoOnMount: false
  # CSI asks for capacity without a secret, so it would be one tenant's for every class.
  storageCapacity: false
  volumeLifecycleModes: [Persistent]
