"""What the command line tells someone who is on call, and a CI job."""

import re

from harness.resources import record, user, zone
from harness.results import applies


def test_status_filters_exactly_gives_totals_and_says_that_no_worker_runs(fleet):
    labels = {"prod": {"labels": {"env": "prod"}}, "staging": {"labels": {"env": "prod-eu"}}}
    fleet.configure(accounts=labels)
    fleet.dispatcher()
    fleet.client.put(user("ann", "prod", "staging"), zone("example.org")).accepted()
    fleet.client.ask("stack.pause", scope="staging")

    def stacks(*flags):
        return [
            f"{it['account']}/{it['stack']}"
            for it in fleet.tfleet("status", "--json", *flags).lines
        ]

    assert stacks("--label", "env=prod", "--kind", "iam") == ["prod/iam"]
    assert stacks("--status", "paused,failed") == ["staging/iam"]
    said = fleet.tfleet("status").stderr
    assert "No worker is taking jobs" in said
    assert re.search(r"3 stacks in 2 accounts.* 1 paused.*This is tfleet \d", said), said


def test_a_drift_report_fails_a_job_only_on_request(fleet):
    fleet.up()
    applies(fleet, zone("example.org", record("www", "A", "192.0.2.1")))
    assert fleet.tfleet("reconcile", "--fail-on-drift").code == 0
    deletion = {
        "Action": "DELETE",
        "ResourceRecordSet": fleet.prod.records("example.org")["www.example.org", "A"],
    }
    fleet.prod.route53.change_resource_record_sets(
        HostedZoneId=fleet.prod.zone_id("example.org"), ChangeBatch={"Changes": [deletion]}
    )

    assert [fleet.tfleet("reconcile", *it).code for it in ([], ["--fail-on-drift"])] == [0, 4]


def test_help_is_grouped_and_a_run_prints_no_json_log(sandbox):
    assert re.search(r"Look things up:\n  status .*\n  find ", sandbox.tfleet("--help").stdout)
    ran = sandbox.tfleet("run", sandbox.write(zone("example.org")))
    assert (ran.code, '{"' in ran.stderr) == (0, False), ran
