# A class for the driver's own tenant, a claim, and a pod that uses it.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: berth}
provisioner: berth.csi
allowVolumeExpansion: true
parameters:
  pool: default
  protocol: auto # the best that each node can use
  csi.storage.k8s.io/fstype: ext4
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec:
  storageClassName: berth
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
---
apiVersion: v1
kind: Pod
metadata: {name: writer}
spec:
  containers:
    - name: writer
      image: busybox:1
      command: [sh, -c, 'date >> /data/starts && sync && exec sleep 86400']
      volumeMounts: [{name: data, mountPath: /data}]
  volumes:
    - {name: data, persistentVolumeClaim: {claimName: data}}
