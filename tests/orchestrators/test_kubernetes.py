"""A real kube-apiserver on loopback takes deploy/kubernetes/. It runs no pods."""

import json
import pathlib
import re
import subprocess

import pytest
import yaml

from harness import certificates, kernel
from harness.daemons import free_port, program, wait_until

MANIFESTS = pathlib.Path(__file__).parents[2] / "deploy/kubernetes"
STRICTLY = ("--validate=strict", "--warnings-as-errors")


@pytest.fixture
def kubectl(tools, folder, serve):
    def run(*words, **options):
        return kernel.run(*command, *words, **options)

    clients, peers, port = (f"127.0.0.1:{free_port()}" for _ in range(3))
    certificate, key = certificates.make(folder, "server")
    (folder / "tokens").write_text("test,admin,1,system:masters\n")
    serve("etcd", "--listen-client-urls", f"http://{clients}", "--advertise-client-urls",
          f"http://{clients}", "--listen-peer-urls", f"http://{peers}")
    serve("kube-apiserver", f"--etcd-servers=http://{clients}", "--bind-address=127.0.0.1",
          f"--secure-port={port.split(':')[1]}", "--advertise-address=192.0.2.1",
          "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24",
          "--service-account-issuer=test", f"--service-account-key-file={certificate}",
          f"--service-account-signing-key-file={key}", "--token-auth-file=tokens",
          "--authorization-mode=RBAC", "--allow-privileged", "--cert-dir=certs")
    (folder / "kubeconfig").write_text(yaml.dump({
        "apiVersion": "v1", "kind": "Config", "current-context": "test",
        "clusters": [{"name": "test", "cluster": {"server": f"https://{port}",
                                                  "insecure-skip-tls-verify": True}}],
        "users": [{"name": "test", "user": {"token": "test"}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}]}))
    command = [tools / "kubectl", f"--kubeconfig={folder}/kubeconfig",
               f"--cache-dir={folder}/cache"]
    wait_until(lambda: not subprocess.run([*command, "get", "--raw", "/readyz"],
                                          capture_output=True).returncode, "the API server")
    run("apply", *STRICTLY, "-k", MANIFESTS)
    return run


def pod_of(kubectl, kind, name):
    workload = json.loads(kubectl("-n", "berth", "get", kind, name, "-o", "json"))
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name},
            "spec": workload["spec"]["template"]["spec"]}


def test_the_pods_and_the_examples_are_admitted(kubectl):
    def admit(namespace, *items):
        kubectl("-n", namespace, "create", *STRICTLY, "--dry-run=server", "-f", "-",
                input=yaml.dump_all(items))

    def is_refused(namespace, pod):
        try:
            admit(namespace, pod)
        except AssertionError as refusal:
            return "violates PodSecurity" in str(refusal)
        return False

    # The controller manager would make the default accounts.
    for namespace, account in [("default", "default"), ("berth", "default"),
                               ("default", "berth-csi-controller")]:
        kubectl("-n", namespace, "create", "serviceaccount", account)
    examples = [item for path in MANIFESTS.glob("examples/*")
                for item in yaml.safe_load_all(path.read_text())]
    admit("default", *[item for item in examples if "snapshot" not in item["apiVersion"]])

    node = pod_of(kubectl, "daemonset", "berth-csi-node")
    admit("berth", node)
    kubectl("label", "namespace", "default", "pod-security.kubernetes.io/enforce=restricted")
    wait_until(lambda: is_refused("default", node), "the label to reach the server's cache")
    admit("default", pod_of(kubectl, "deployment", "berth-csi-controller"))


def test_the_controller_may_read_only_its_own_namespaces_secrets(kubectl):
    def may(verb, resource, namespace, group=""):
        review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": {
            "user": "system:serviceaccount:berth:berth-csi-controller",
            "resourceAttributes": {"verb": verb, "resource": resource, "namespace": namespace,
                                   "group": group}}}
        return json.loads(kubectl("create", "-o", "json", "-f", "-",
                                  input=json.dumps(review)))["status"]["allowed"]

    wait_until(lambda: may("get", "secrets", "berth") and may("create", "persistentvolumes", "")
               and may("patch", "volumeattachments", "", "storage.k8s.io"), "the roles")
    for wish in [("get", "secrets", "default"), ("list", "secrets", "berth"),
                 ("create", "pods", "berth"), ("list", "pods", "default"), ("patch", "nodes", ""),
                 ("delete", "persistentvolumeclaims", "default")]:
        assert not may(*wish), wish
    assert pod_of(kubectl, "daemonset", "berth-csi-node")["spec"][
        "automountServiceAccountToken"] is False


def test_the_scheduler_keeps_each_pod_to_its_nodes(kubectl, folder, serve):
    def place(pod, node):
        """Returns whether it fits that node."""
        name = f"{pod['metadata']['name']}-{node}"
        spec = pod["spec"] | {"nodeSelector": pod["spec"].get("nodeSelector", {}) | {"is": node}}
        kubectl("-n", "berth", "create", "-f", "-",
                input=json.dumps(pod | {"metadata": {"name": name}, "spec": spec}))
        verdict = ("get", "pod", name, "-o", "jsonpath={.status.conditions[0].status}")
        return wait_until(lambda: kubectl("-n", "berth", *verdict), "the scheduler") == "True"

    roles = {"plane": "node-role.kubernetes.io/control-plane", "host": "berth.csi/host",
             "chosen": "node-restriction.kubernetes.io/berth-controller", "worker": "other"}
    for node, label in roles.items():
        kubectl("create", "-f", "-", input=json.dumps({
            "apiVersion": "v1", "kind": "Node",
            "metadata": {"name": node, "labels": {
                "is": node, "kubernetes.io/os": "linux", label: "true"}},
            "status": {"allocatable": {"cpu": "1", "memory": "1Gi", "pods": "9"}}}))
        kubectl("taint", "node", node, "node.kubernetes.io/not-ready-")
    for node in ("plane", "chosen"):
        kubectl("taint", "node", node, f"{roles[node]}:NoSchedule")
    kubectl("-n", "berth", "create", "serviceaccount", "default")
    serve("kube-scheduler", f"--kubeconfig={folder}/kubeconfig", "--secure-port=0",
          "--leader-elect=false")
    for kind, name, wanted in [("deployment", "berth-csi-controller", ["plane", "chosen"]),
                               ("daemonset", "berth-csi-node", ["host"])]:
        pod = pod_of(kubectl, kind, name)
        assert [node for node in roles if place(pod, node)] == wanted


def test_the_nodes_pod_reaches_what_it_shares_with_its_host():
    spec = yaml.safe_load((MANIFESTS / "node.yaml").read_text())["spec"]["template"]["spec"]
    plugin, registrar = spec["containers"]
    paths = {volume["name"]: volume.get("hostPath", {}).get("path") for volume in spec["volumes"]}
    assert {"/etc/nvme", "/run/mount", "/run/berth-host"} <= {
        mount["mountPath"] for mount in plugin["volumeMounts"]
        if paths[mount["name"]] == mount["mountPath"]}
    assert registrar["securityContext"]["seLinuxOptions"] == {"type": "spc_t"}


@pytest.mark.parametrize("manifest", ["controller.yaml", "node.yaml"])
def test_the_plugin_takes_its_arguments(folder, manifest):
    (folder / "file").write_text("berth_" + "0" * 64)
    spec = yaml.safe_load((MANIFESTS / manifest).read_text())["spec"]["template"]["spec"]
    container = spec["containers"][0]
    values = {"API": "https://berth.example.com:7420", "TENANT": "acme", "NODE": "n1.example.com"}
    mounted = "|".join(mount["mountPath"] for mount in container["volumeMounts"])
    words = [re.sub(f"=({mounted})/[^/]+$", f"={folder}/file", word) for word in container["args"]]
    for name in (variable["name"] for variable in container["env"]):
        words = [word.replace(f"$({name})", values[name]) for word in words]
    assert "is valid" in kernel.run(program("berth-csi"), "--check-config", *words)
