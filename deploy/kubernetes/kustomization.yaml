# berth-csi. It reads the ConfigMap and the Secret `berth-csi`, which docs/kubernetes.md describes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [driver.yaml, rbac.yaml, controller.yaml, node.yaml]
images:
  # Where you have pushed the image that deploy/Containerfile builds.
  - {name: berth-csi, newName: localhost/berth-csi, newTag: latest}
