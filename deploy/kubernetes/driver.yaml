apiVersion: v1
kind: Namespace
metadata:
  name: berth
  labels:
    # The node plugin's pod has to be privileged to map and mount volumes.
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
  # GetCapacity carries no secret, so every StorageClass would show the same tenant's capacity.
  storageCapacity: false
  volumeLifecycleModes: [Persistent]
