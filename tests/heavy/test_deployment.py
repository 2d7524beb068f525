"""The files in deploy/, the Dockerfile and docker-compose.yml, as far as they can be run without a container engine."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import uuid
from pathlib import Path

import pytest
import yaml
from brink_fixtures import ROOT, environment, free_port, run, run_json, wait_until
from deployed import Container, Deployment, get, image, new_secrets

SERVICES = ("ingest", "graph", "risk", "explain")
RULES = ROOT / "deploy" / "prometheus" / "rules.yaml"


def output(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command}:\n{done.stdout}{done.stderr}"
    return done.stdout


def use(deployment, prefix, secrets):
    """Load a log and query it, each with the least token that will do. Return all that the services export."""
    log = deployment.folder / "log.csv"
    rows = [f"{e},{s},{s},{e},{('safe', 'fatal')[e % 2] if s == 3 else ''}" for e in range(6) for s in range(4)]
    log.write_text("\n".join(["episode,step,x,y,end", *rows]))

    def client(right):
        urls = {"BRINK_URL": deployment.url(prefix + "explain"), "BRINK_INGEST_URL": deployment.url(prefix + "ingest")}
        return urls | {"BRINK_TOKEN": secrets.get(f"BRINK_{right}_TOKENS", "")}

    run("load", "walk", log, "--wait", env=client("ADMIN"))
    assert run_json("status", "walk", env=client("READ"))["transitions"] == 18
    run("explain", "walk", "--state", "2,1", env=client("READ"))
    assert run("status", "walk", env=client("NO"), check=False).returncode != 0
    assert run("load", "absent", log, env=client("READ"), check=False).returncode != 0

    for service in SERVICES:
        assert not any(secret in deployment.log(prefix + service) for secret in secrets.values())
    return "".join(get(deployment.url(prefix + s) + "/metrics", secrets["BRINK_METRICS_TOKENS"]) for s in SERVICES)


def test_the_image_is_static_and_not_root(tmp_path):
    dockerfile = (ROOT / "Dockerfile").read_text()
    assert re.search(r"^USER [1-9]\d*:", dockerfile, re.M)
    # Build from just what .dockerignore lets in.
    for line in (ROOT / ".dockerignore").read_text().splitlines():
        if line.startswith("!"):
            (shutil.copytree if (ROOT / line[1:]).is_dir() else shutil.copy)(ROOT / line[1:], tmp_path / line[1:])
    build = re.search(r"^RUN (.* go build .*)", dockerfile, re.M)[1].replace("/out/", f"{tmp_path}/")
    output("sh", "-c", build, cwd=tmp_path)
    assert "CGO_ENABLED=0" in output("go", "version", "-m", tmp_path / "brink")
    assert "serve" in output(tmp_path / "brink", "--help", env={})


def test_compose_has_no_default_password():
    command = ["docker-compose", "--env-file", os.devnull, "config"]
    refused = subprocess.run(command, cwd=ROOT, env=environment(), capture_output=True, text=True)
    assert refused.returncode != 0 and "deploy/new-secrets" in refused.stderr


def test_compose_runs_and_exports_what_the_rules_read(tmp_path):
    secrets = new_secrets(tmp_path / ".env")
    command = ["docker-compose", "--env-file", tmp_path / ".env", "config", "--format", "json"]
    # Nothing is monitored here, so the webhook is never called.
    webhook = {"BRINK_WEBHOOK_URL": f"http://127.0.0.1:{free_port()}/", "BRINK_WEBHOOK_SECRET": 44 * "A"}
    containers = []
    for name, service in json.loads(output(*command, cwd=ROOT, env=environment(webhook)))["services"].items():
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
        if "build" in service:
            entry, env = image()
            probe = "http://127.0.0.1:8420/readyz"
        else:
            entry, env, probe = [], {}, service["healthcheck"]["test"][1:]
            probe = probe[-1] if probe[0] == "wget" else probe
        files = {v["target"]: Path(v["source"]).read_text() for v in service.get("volumes", []) if v["type"] == "bind"}
        containers.append(Container(name, entry + service["command"], env | service["environment"], files, probe))

    with Deployment(containers, tmp_path) as deployment:
        deployment.start()
        exported = use(deployment, "", secrets)

    rules = [rule for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]]
    known = set(re.findall(r"^brink_\w+", exported, re.M)) | {rule.get("record") for rule in rules}
    read = {name for rule in rules for name in re.findall(r"\bbrink_\w+", rule["expr"])}
    assert read and read <= known
    documented = set(re.findall(r"`(brink_\w+)`", (ROOT / "docs" / "operations.md").read_text()))
    assert {re.sub(r"_(bucket|sum|count)$", "", name) for name in known if name} <= documented


def test_prometheus_rules(tmp_path):
    scrape = yaml.safe_load(RULES.with_name("scrape.yaml").read_text())
    del scrape["scrape_configs"][0]["kubernetes_sd_configs"]  # Debian builds promtool without it
    (tmp_path / "scrape.yaml").write_text(yaml.safe_dump(scrape))
    output("promtool", "check", "config", "--syntax-only", tmp_path / "scrape.yaml")
    output("promtool", "check", "rules", RULES)
    output("promtool", "test", "rules", RULES.with_name("rules_test.yaml"))
    alerts = set(re.findall(r"alert: (\w+)", RULES.read_text()))
    assert alerts == set(re.findall(r"alertname: (\w+)", RULES.with_name("rules_test.yaml").read_text()))


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    """Runs kubectl against an API server of the test's own."""
    folder, token = tmp_path_factory.mktemp("kubernetes"), uuid.uuid4().hex
    (folder / "tokens.csv").write_text(f"{token},test,test,system:masters\n")
    output("openssl", "genrsa", "-out", folder / "accounts.key", "2048")
    store, peers, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
    servers = [
        f"etcd --unsafe-no-fsync --listen-client-urls {store} --advertise-client-urls {store}"
        f" --listen-peer-urls {peers} --initial-advertise-peer-urls {peers} --initial-cluster default={peers}",
        f"kube-apiserver --etcd-servers {store} --bind-address 127.0.0.1 --advertise-address 127.0.0.1"
        f" --secure-port {port} --endpoint-reconciler-type none --cert-dir . --token-auth-file tokens.csv"
        " --service-account-key-file accounts.key --service-account-signing-key-file accounts.key"
        " --service-account-issuer https://localhost --service-cluster-ip-range 10.96.0.0/24",
    ]
    command = ["kubectl", "--kubeconfig", os.devnull, "--cache-dir", folder / "cache", "--token", token]
    command += ["--server", f"https://127.0.0.1:{port}", "--certificate-authority", folder / "apiserver.crt"]

    def ready():
        assert all(process.poll() is None for process in processes), (folder / "log").read_text()[-4000:]
        return subprocess.run([*command, "get", "--raw", "/readyz"], capture_output=True).returncode == 0

    with contextlib.ExitStack() as stack, (folder / "log").open("wb") as log:
        processes = [subprocess.Popen(server.split(), cwd=folder, stdout=log, stderr=log) for server in servers]
        for process in processes:
            stack.callback(process.wait)
            stack.callback(process.kill)
        wait_until(ready, "the API server", timeout=300)
        output(*command, "create", "namespace", "brink")
        output(*command, "label", "namespace", "brink", "pod-security.kubernetes.io/warn=restricted")
        yield lambda *arguments, **options: output(*command, "--warnings-as-errors", *arguments, **options)


def applied(kubectl, overlay):
    """Return an overlay's objects, by kind and name, as the API server would store them."""
    manifests = output("kustomize", "build", ROOT / "deploy" / "k8s" / "overlays" / overlay)
    answer = kubectl("apply", "--dry-run=server", "--validate=strict", "-o", "json", "-f", "-", input=manifests)
    objects = {}
    for item in json.loads(answer)["items"]:
        objects.setdefault(item["kind"], {})[item["metadata"]["name"]] = item
    return objects


@pytest.mark.parametrize("overlay", sorted(os.listdir(ROOT / "deploy" / "k8s" / "overlays")))
def test_the_api_server_accepts_an_overlay_and_its_parts_refer_to_each_other(kubectl, overlay):
    objects = applied(kubectl, overlay)
    workloads = objects["Deployment"] | objects.get("StatefulSet", {})

    def selected(selector):
        def matches(labels):
            listed = all(labels.get(e["key"]) in e["values"] for e in selector.get("matchExpressions", []))
            return listed and selector.get("matchLabels", {}).items() <= labels.items()

        return [name for name, item in workloads.items() if matches(item["spec"]["template"]["metadata"]["labels"])]

    for name, service in objects["Service"].items():
        assert selected({"matchLabels": service["spec"]["selector"]}) == [name]
    for name in (f"brink-{service}" for service in SERVICES):
        assert selected(objects["PodDisruptionBudget"][name]["spec"]["selector"]) == [name]
        scaler = objects["HorizontalPodAutoscaler"][name]["spec"]
        assert scaler["scaleTargetRef"]["name"] == name
        for metric in scaler["metrics"]:
            assert "resource" in metric or f"record: {metric['external']['metric']['name']}\n" in RULES.read_text()
    guarded = {name for policy in objects["NetworkPolicy"].values() for name in selected(policy["spec"]["podSelector"])}
    assert guarded == set(workloads)
    for item in workloads.values():
        for spread in item["spec"]["template"]["spec"].get("topologySpreadConstraints", []):
            assert spread["whenUnsatisfiable"] == "ScheduleAnyway" or spread["nodeTaintsPolicy"] == "Honor"
    assert objects["Ingress"]["brink"]["spec"]["ingressClassName"]
    paths = objects["Ingress"]["brink"]["spec"]["rules"][0]["http"]["paths"]
    assert {path["backend"]["service"]["name"] for path in paths} == {"brink-ingest", "brink-explain"}


def pod(objects, workload, name, host, secrets):
    """Do the kubelet's part: resolve a pod's variables, command and files."""
    spec = workload["spec"]["template"]["spec"]
    (container,) = spec["containers"]
    entry, env = (container["command"], {}) if "command" in container else image()

    def expand(text):
        return re.sub(r"\$\((\w+)\)", lambda match: env[match[1]], text)

    for source in container.get("envFrom", []):
        env |= objects["ConfigMap"][source["configMapRef"]["name"]]["data"]
    for variable in container["env"]:
        match variable.get("valueFrom"):
            case None:
                value = expand(variable["value"])
            case {"secretKeyRef": {"name": "brink", "key": key, "optional": True}}:
                value = secrets.get(key, "")
            case {"secretKeyRef": {"name": "brink", "key": key}}:
                value = secrets[key]
            case {"fieldRef": {"fieldPath": "metadata.name"}}:
                value = name
            case {"resourceFieldRef": {"resource": "limits.memory", "divisor": "1Mi"}}:
                value = str(int(container["resources"]["limits"]["memory"].removesuffix("Gi")) << 10)
            case other:
                raise AssertionError(other)
        env[variable["name"]] = value
    if "GOMEMLIMIT" in env:
        assert 0.9 < int(env["GOMEMLIMIT"]) / (int(env["LIMIT_MIB"]) << 20) < 0.96

    mounts = {mount["name"]: mount["mountPath"] for mount in container.get("volumeMounts", [])}
    files = {
        f"{mounts[volume['name']]}/{file}": content
        for volume in spec.get("volumes", [])
        for file, content in objects["ConfigMap"][volume["configMap"]["name"]]["data"].items()
    }
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    probe = container["readinessProbe"]
    request = probe.get("httpGet")
    probe = f"http://127.0.0.1:{ports[request['port']]}{request['path']}" if request else probe["exec"]["command"]
    return Container(host, [expand(word) for word in entry + container.get("args", [])], env, files, probe)


def test_the_bundled_overlay_runs(kubectl, tmp_path):
    objects, secrets = applied(kubectl, "bundled"), new_secrets(tmp_path / ".env")
    kubectl("-n", "brink", "create", "secret", "generic", "brink", "--from-env-file", tmp_path / ".env")
    containers = [pod(objects, item, name, name, secrets) for name, item in objects["Deployment"].items()]
    for name, item in objects["StatefulSet"].items():
        headless = objects["Service"][item["spec"]["serviceName"]]["spec"].get("clusterIP") == "None"
        for i in range(item["spec"]["replicas"]):
            containers.append(pod(objects, item, f"{name}-{i}", f"{name}-{i}.{name}" if headless else name, secrets))

    with Deployment(containers, tmp_path) as deployment:
        deployment.start()
        use(deployment, "brink-", secrets)
