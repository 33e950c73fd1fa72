apiVersion: apps/v1
kind: DaemonSet
metadata: {name: berth-csi-node, namespace: berth}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: berth-csi-node}
  template:
    metadata:
      labels: {app.kubernetes.io/name: berth-csi-node}
    spec:
      automountServiceAccountToken: false
      priorityClassName: system-node-critical
      nodeSelector: {kubernetes.io/os: linux, berth.csi/host: "true"}
      tolerations: [{operator: Exists}]
      # The kernel's nbd driver can be controlled only from the host's network namespace, and its
      # connections have to outlast the pod. NVMe over TLS needs the host's tlshd, which answers
      # only in that namespace too.
      hostNetwork: true
      containers:
        - name: berth-csi
          image: berth-csi
          imagePullPolicy: IfNotPresent
          args:
            - --endpoint=unix:///csi/csi.sock
            - --api=$(API)
            - --ca-file=/etc/berth-csi/ca.crt
            - --token-file=/etc/berth/agent.token
            - --node=$(NODE)
          env:
            - {name: API, valueFrom: {configMapKeyRef: {name: berth-csi, key: api}}}
            - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          securityContext: {privileged: true}
          resources: &small
            requests: {cpu: 10m, memory: 32Mi}
          volumeMounts:
            - &socket {name: socket, mountPath: /csi}
            - {name: settings, mountPath: /etc/berth-csi, readOnly: true}
            - {name: identity, mountPath: /etc/berth, readOnly: true}
            - {name: kubelet, mountPath: /var/lib/kubelet, mountPropagation: Bidirectional}
            - {name: state, mountPath: /run/berth-host}
            - {name: utab, mountPath: /run/mount}
            - {name: nvme, mountPath: /etc/nvme, readOnly: true}
            - {name: dev, mountPath: /dev}
            - {name: sys, mountPath: /sys}
            - {name: modules, mountPath: /lib/modules, readOnly: true}
        - name: registrar
          image: registry.k8s.io/sig-storage/csi-node-driver-registrar:v2.17.0
          args:
            - --csi-address=/csi/csi.sock
            - --kubelet-registration-path=/var/lib/kubelet/plugins/berth.csi/csi.sock
          securityContext:
            runAsUser: 0
            # SELinux would not let an ordinary container open a privileged container's socket.
            seLinuxOptions: {type: spc_t}
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          resources: *small
          volumeMounts: [*socket, {name: registration, mountPath: /registration}]
      volumes:
        - {name: settings, configMap: {name: berth-csi}}
        - {name: identity, hostPath: {path: /etc/berth, type: Directory}}
        - {name: kubelet, hostPath: {path: /var/lib/kubelet, type: Directory}}
        - {name: registration, hostPath: {path: /var/lib/kubelet/plugins_registry, type: Directory}}
        - {name: socket, hostPath: {path: /var/lib/kubelet/plugins/berth.csi, type: DirectoryOrCreate}}
        # The records of staged volumes, and the locks shared with berth-agent and berthctl.
        - {name: state, hostPath: {path: /run/berth-host, type: DirectoryOrCreate}}
        # systemd reads from utab here which mounts need the network (_netdev).
        - {name: utab, hostPath: {path: /run/mount, type: DirectoryOrCreate}}
        # Has the host ID that nvme-cli uses. Linux refuses a second host ID for the same host NQN.
        - {name: nvme, hostPath: {path: /etc/nvme, type: DirectoryOrCreate}}
        - {name: dev, hostPath: {path: /dev, type: Directory}}
        - {name: sys, hostPath: {path: /sys, type: Directory}}
        - {name: modules, hostPath: {path: /lib/modules, type: Directory}}
