# QoS settings that you can apply to a claim while it is in use:
#   kubectl patch pvc data -p '{"spec": {"volumeAttributesClassName": "berth-slow"}}'
apiVersion: storage.k8s.io/v1
kind: VolumeAttributesClass
metadata: {name: berth-slow}
driverName: berth.csi
parameters:
  qos: iops.limit=500,bytes_per_second.limit=50MiB
