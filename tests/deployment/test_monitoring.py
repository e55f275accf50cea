"""The alerts fire when they should, and they and Grafana ask for metrics that exist."""

import json
import re

import yaml

from deployment.tools import DEPLOY, run
from harness.net import http
from harness.resources import user
from harness.waiting import wait_until

MONITORING = DEPLOY / "monitoring"
[GROUP] = yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"]
PANELS = json.loads((MONITORING / "grafana.json").read_text())["panels"]
QUERIES = [target["expr"] for panel in PANELS for target in panel["targets"]]


def test_each_alert_passes_a_unit_test(tmp_path):
    cases = MONITORING / "alerts.test.yaml"

    assert "SUCCESS" in run(tmp_path, "promtool", "test", "rules", cases)
    assert set(re.findall(r"Tfleet\w+", cases.read_text())) == {r["alert"] for r in GROUP["rules"]}


def test_each_of_grafana_s_queries_is_promql(tmp_path):
    rules = [
        {"record": f"query{number}", "expr": query.replace("$__rate_interval", "1m")}
        for number, query in enumerate(QUERIES)
    ]
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump({"groups": [GROUP | {"rules": rules}]}))

    assert f"{len(QUERIES)} rules found" in run(
        tmp_path, "promtool", "check", "rules", "rules.yaml"
    )


def test_a_fleet_reports_each_metric_and_label_that_alerts_and_panels_use(fleet):
    services = [fleet.dispatcher(), fleet.worker()]
    fleet.client.put(user("ann")).result()
    asked = " ".join(QUERIES + [rule["expr"] for rule in GROUP["rules"]])
    names = set(re.findall(r"tfleet_\w+", asked))
    queues = set(re.findall(r'queue="[^"]+"', asked))

    def reported():
        return "".join(http("GET", f"{fleet.url(it)}/metrics")[1].decode() for it in services)

    text = wait_until(lambda: "tfleet_runs_total{" in (text := reported()) and text, "the run")
    assert names - set(re.findall(r"^tfleet_\w+", text, re.M)) == set()
    assert queues
    assert queues <= set(re.findall(r'queue="[^"]+"', text))
