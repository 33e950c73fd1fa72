apiVersion: apps/v1
kind: Deployment
metadata: {name: berth-csi-controller, namespace: berth}
spec:
  # With a second replica, volumes can still be detached when the first replica's node dies.
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: berth-csi-controller}
  template:
    metadata:
      labels: {app.kubernetes.io/name: berth-csi-controller}
    spec:
      serviceAccountName: berth-csi-controller
      priorityClassName: system-cluster-critical
      # The controller can read every tenant's token, so it stays off the nodes that run tenants'
      # pods. The second label is for clusters without control-plane nodes. A kubelet cannot put
      # either label on its own node.
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
              - matchExpressions:
                  - {key: node-restriction.kubernetes.io/berth-controller, operator: Exists}
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
        - {key: node-restriction.kubernetes.io/berth-controller, operator: Exists, effect: NoSchedule}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: berth-csi-controller}
      # All containers run as one user, since only the socket's owner can use it.
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: berth-csi
          image: berth-csi
          imagePullPolicy: IfNotPresent
          args:
            - --endpoint=unix:///csi/csi.sock
            - --api=$(API)
            - --ca-file=/etc/berth-csi/ca.crt
            - --token-file=/etc/berth-csi/token
            - --tenant=$(TENANT)
          env:
            - {name: API, valueFrom: {configMapKeyRef: {name: berth-csi, key: api}}}
            - {name: TENANT, valueFrom: {configMapKeyRef: {name: berth-csi, key: tenant}}}
          volumeMounts:
            - &socket {name: socket, mountPath: /csi}
            - {name: settings, mountPath: /etc/berth-csi, readOnly: true}
          resources: &small
            requests: {cpu: 10m, memory: 32Mi}
          securityContext: &confined
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
        # The sidecars' timeouts are above the 60 s that one request to Berth may take.
        - name: provisioner
          image: registry.k8s.io/sig-storage/csi-provisioner:v6.3.0
          args:
            - --csi-address=/csi/csi.sock
            - --leader-election
            - --timeout=90s
            - --extra-create-metadata
          volumeMounts: [*socket]
          resources: *small
          securityContext: *confined
        - name: attacher
          image: registry.k8s.io/sig-storage/csi-attacher:v4.12.0
          args:
            - --csi-address=/csi/csi.sock
            - --leader-election
            - --timeout=90s
            # ListVolumes covers only one tenant, so each sync publishes all other tenants' volumes
            # again. Keep syncs rare.
            - --reconcile-sync=1h
          volumeMounts: [*socket]
          resources: *small
          securityContext: *confined
        - name: resizer
          image: registry.k8s.io/sig-storage/csi-resizer:v2.2.1
          args:
            - --csi-address=/csi/csi.sock
            - --leader-election
            - --timeout=90s
            # Volumes grow while they are in use, so the resizer need not watch pods.
            - --handle-volume-inuse-error=false
          volumeMounts: [*socket]
          resources: *small
          securityContext: *confined
        - name: snapshotter
          image: registry.k8s.io/sig-storage/csi-snapshotter:v8.6.0
          args:
            - --csi-address=/csi/csi.sock
            - --leader-election
            - --timeout=90s
            - --extra-create-metadata
          volumeMounts: [*socket]
          resources: *small
          securityContext: *confined
      volumes:
        - {name: socket, emptyDir: {}}
        - name: settings
          projected:
            sources:
              - configMap: {name: berth-csi, items: [{key: ca.crt, path: ca.crt}]}
              - secret: {name: berth-csi, items: [{key: token, path: token}]}
