"""The Helm chart is one that Kubernetes takes, and a fleet runs on what it renders."""

import json

import psutil
import pytest
import tomli_w
import yaml

from deployment import container
from deployment.kubernetes import api_server
from deployment.tools import CHART, DEPLOY, render, run, values_file
from harness.modules import module
from harness.net import free_port, http
from harness.resources import user
from harness.sandbox import merged

ROLE = {"eks.amazonaws.com/role-arn": "arn:aws:iam::999999999999:role/tfleet-worker"}
EVERYTHING = {
    "image": {"repository": "tfleet", "pullSecrets": [{"name": "registry"}]},
    "files": {"fleet.rego": "package main\n"},
    "worker": {
        "serviceAccount": {"annotations": ROLE},
        "env": [{"name": "TFLEET_LOG", "value": "debug"}],
        "podLabels": {"team": "platform"},
        "podAnnotations": {"team": "platform"},
        "nodeSelector": {"pool": "infra"},
        "tolerations": [{"key": "infra", "operator": "Exists"}],
        "volumes": [{"name": "ssh", "secret": {"secretName": "ssh"}}],
        "volumeMounts": [{"name": "ssh", "mountPath": "/etc/ssh"}],
    },
    "keda": {"enabled": True, "authentication": "prometheus"},
    "ingress": {"enabled": True, "host": "tfleet.example.org", "tlsSecret": "tls"},
    "monitoring": {"podMonitor": True, "alerts": True, "grafana": True},
}
DISPATCHER, WORKER = "Deployment/tfleet-dispatcher", "StatefulSet/tfleet-worker"


def pod_of(workload):
    return workload["spec"]["template"]["spec"]


@pytest.mark.parametrize("values", [{}, EVERYTHING], ids=["defaults", "everything"])
def test_the_chart_passes_helm_s_lint(tmp_path, values):
    said = run(tmp_path, "helm", "lint", "--strict", CHART, "-f", values_file(tmp_path, values))

    assert "0 chart(s) failed" in said


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"config": ""}, "config"),
        ({"image": {}}, "repository"),
        ({"worker": {"replica": 3}}, "replica"),
        ({"keda": {"minReplicas": 0}}, "minReplicas"),
        ({"ingress": {"enabled": True}}, "ingress.host"),
    ],
)
def test_a_mistake_in_the_values_is_named(tmp_path, values, named):
    with pytest.raises(RuntimeError, match=named):
        render(tmp_path, values)


def test_a_worker_s_grace_period_follows_its_drain(tmp_path):
    values = {"worker": {"drainSeconds": 1_000_000, "interruptGraceSeconds": 90}}

    pod = pod_of(render(tmp_path, values)[WORKER])

    env = {it["name"]: it["value"] for it in pod["containers"][0]["env"]}
    assert (env["TFLEET_WORKER_DRAIN"], env["TFLEET_TERRAFORM_INTERRUPT_GRACE"]) == (
        "1000000s",
        "90s",
    )
    assert pod["terminationGracePeriodSeconds"] == 1_000_120


def test_keda_counts_this_fleet_s_jobs_once_however_many_dispatchers_report_them(tmp_path):
    objects = render(tmp_path, EVERYTHING)
    [trigger] = objects["ScaledObject/tfleet-worker"]["spec"]["triggers"]
    reports = [("infra", "tfleet", "a", 30), ("infra", "tfleet", "b", 30)]
    reports += [("infra", "other-tfleet", "a", 500), ("other", "tfleet", "a", 900)]
    series = [
        {"series": f'{name}{{namespace="{space}",pod="{fleet}-dispatcher-{pod}"}}', "values": value}
        for space, fleet, pod, backlog in reports
        for name, value in (("tfleet_backlog_jobs", str(backlog)), ("tfleet_running_jobs", "8"))
    ]
    check = {"expr": trigger["metadata"]["query"], "exp_samples": [{"labels": "{}", "value": 38}]}
    case = {"interval": "1m", "input_series": series, "promql_expr_test": [check]}
    (tmp_path / "keda.yaml").write_text(yaml.safe_dump({"tests": [case]}))

    assert "SUCCESS" in run(tmp_path, "promtool", "test", "rules", "keda.yaml")
    assert (trigger["metadata"]["threshold"], trigger["metadata"]["authModes"]) == ("4", "bearer")
    assert "replicas" not in objects[WORKER]["spec"], "an upgrade would undo KEDA's count"


def test_the_ingress_has_tls_unless_told_and_takes_the_largest_event(tmp_path):
    def ingress(**more):
        values = {"ingress": {"enabled": True, "host": "tfleet.example.org", **more}}
        return render(tmp_path, values)["Ingress/tfleet-dispatcher"]

    plain = ingress()
    assert plain["spec"]["tls"] == [{"hosts": ["tfleet.example.org"]}]
    assert plain["metadata"]["annotations"] == {"nginx.ingress.kubernetes.io/proxy-body-size": "9m"}
    assert "tls" not in ingress(tls=False)["spec"]


def test_the_chart_carries_the_shipped_alerts_and_grafana_dashboard(tmp_path):
    objects = render(tmp_path, EVERYTHING)

    shipped = DEPLOY / "monitoring"
    rules = objects["PrometheusRule/tfleet"]["spec"]
    assert rules == yaml.safe_load((shipped / "alerts.yaml").read_text())
    [dashboard] = objects["ConfigMap/tfleet-grafana"]["data"].values()
    assert dashboard == (shipped / "grafana.json").read_text()


@pytest.mark.slow
def test_kubernetes_accepts_the_chart_its_upgrade_and_its_pods_as_restricted(tmp_path, enter):
    server = enter(api_server(tmp_path / "kubernetes"))
    restricted = {"pod-security.kubernetes.io/enforce": "restricted"}
    server.create("/api/v1/namespaces", {"metadata": {"name": "infra", "labels": restricted}})
    server.define("keda.sh", "v1alpha1", "ScaledObject")
    for kind in ("PodMonitor", "PrometheusRule"):
        server.define("monitoring.coreos.com", "v1", kind)

    for values in ({}, EVERYTHING):
        given = ["tfleet", CHART, "-n", "infra", "-f", values_file(tmp_path, values)]
        run(tmp_path, "helm", "upgrade", "--install", *given, **server.helm_environment)

    account = json.loads(server.call("/api/v1/namespaces/infra/serviceaccounts/tfleet-worker")[1])
    assert account["metadata"]["annotations"].items() >= ROLE.items()
    # No controller is there to make pods of the templates.
    objects = render(tmp_path, merged(EVERYTHING, {"worker": {"persistence": {"enabled": False}}}))
    pods = "/api/v1/namespaces/infra/pods?dryRun=All&fieldValidation=Strict"
    for workload in (DISPATCHER, WORKER):
        pod = merged(objects[workload]["spec"]["template"], {"metadata": {"name": "trial"}})
        server.create(pods, pod)
        as_root = merged(pod, {"spec": {"securityContext": {"runAsUser": 0}}})
        assert server.call(pods, as_root)[0] == 403


@pytest.mark.slow
def test_a_fleet_runs_from_the_chart_without_root_with_modules_and_a_new_account(fleet):
    if not container.can_isolate():
        pytest.skip("this user cannot make a mount namespace")

    def volume(name, files):
        """Swaps all files at once through a link, as the kubelet does."""
        folder, edition = fleet.folder / name, f"..{len(fleet.accounts)}"
        (folder / edition).mkdir(parents=True)
        (folder / "..next").symlink_to(edition)
        for file, text in files.items():
            (folder / edition / file).write_text(text)
            if not (folder / file).is_symlink():
                (folder / file).symlink_to(f"..data/{file}")
        (folder / "..next").replace(folder / "..data")
        return folder

    def chart():
        config = {key: fleet.config[key] for key in ("state", "accounts")}
        config["modules"] = {"allow_inline": True}
        objects = render(fleet.folder, {"config": tomli_w.dumps(config)})
        return objects, volume("config", objects["ConfigMap/tfleet"]["data"])

    objects, config = chart()
    services = []
    for workload, listener in ((DISPATCHER, "HTTP"), (WORKER, "WORKER")):
        name, address = workload.partition("/")[2], f"127.0.0.1:{free_port()}"
        urls = {"broker-url": fleet.broker.url(fleet.vhost, name), "redis-url": fleet.redis.url}
        volumes = {"config": config, "secrets": volume(name, urls)}
        pod = pod_of(objects[workload])
        service = container.start(fleet, pod, volumes, {f"TFLEET_{listener}_LISTEN": address})
        service.wait_for_log(f"{name.removeprefix('tfleet-')} ready")
        services.append(service)
        assert psutil.Process(service.pid).uids().effective == 65532
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            path = pod["containers"][0][probe]["httpGet"]["path"]
            assert http("GET", f"http://{address}{path}", headers={"Host": "10.0.0.9"})[0] == 200
    assert fleet.client.put(user("ann")).result()["status"] == "applied"
    peeks = 'output "it" { value = can(file("/run/secrets/tfleet/redis-url")) }'
    assert fleet.client.put(module("a", peeks)).result()["outputs"] == {"it": False}

    [lab] = fleet.add_accounts("lab")
    chart()
    for service in services:
        service.wait_for_log("configuration reloaded")

    assert fleet.client.put(user("bob", "lab")).result()["status"] == "applied"
    assert (set(fleet.prod.users()), set(lab.users())) == ({"ann"}, {"bob"})
    assert [service.stop() for service in services] == [0, 0]
