# A class for another tenant, with a QoS policy, and a raw block volume in that class. First run:
#   kubectl -n berth create secret generic tenant-beta --from-literal=tenant=beta --from-file=token=FILE
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: berth-beta}
provisioner: berth.csi
allowVolumeExpansion: true
parameters:
  qos_policy: general
  csi.storage.k8s.io/provisioner-secret-name: tenant-beta
  csi.storage.k8s.io/provisioner-secret-namespace: berth
  csi.storage.k8s.io/controller-publish-secret-name: tenant-beta
  csi.storage.k8s.io/controller-publish-secret-namespace: berth
  csi.storage.k8s.io/controller-expand-secret-name: tenant-beta
  csi.storage.k8s.io/controller-expand-secret-namespace: berth
  csi.storage.k8s.io/controller-modify-secret-name: tenant-beta
  csi.storage.k8s.io/controller-modify-secret-namespace: berth
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: raw}
spec:
  storageClassName: berth-beta
  volumeMode: Block
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
---
apiVersion: v1
kind: Pod
metadata: {name: raw-writer}
spec:
  containers:
    - name: writer
      image: busybox:1
      command: [sh, -c, 'date | dd of=/dev/raw conv=fsync && exec sleep 86400']
      volumeDevices: [{name: raw, devicePath: /dev/raw}]
  volumes:
    - {name: raw, persistentVolumeClaim: {claimName: raw}}
