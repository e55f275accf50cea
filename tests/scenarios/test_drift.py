"""What is changed by hand is noticed, and put right under the same guard as any change."""

import pytest

from harness.resources import record, user, zone
from harness.results import applies, assert_nothing_to_do
from scenarios.checks import verdict


def retag(fleet, name):
    fleet.prod.iam.tag_user(UserName=name, Tags=[{"Key": "by", "Value": "hand"}])


def announced(fleet, results, count=1):
    """The `count`th result of a scheduled check."""

    def so_far():
        unique = {delivery.json["id"]: delivery.json["data"] for delivery in results}.values()
        return [result for result in unique if result["event_id"].startswith("drift-")][count - 1 :]

    return fleet.client.wait_until(so_far, f"result {count} of a drift check")[0]


@pytest.mark.slow
def test_a_record_that_was_changed_by_hand_is_reported_and_then_repaired(fleet):
    fleet.configure(drift={"report": "2s"})
    fleet.up()
    wanted = zone("example.org", record("www", "A", "192.0.2.1"), record("ftp", "A", "192.0.2.1"))
    applies(fleet, wanted)
    results = fleet.client.subscribe(pattern="prod.route53.drifted")
    edited = {"Name": "www.example.org.", "Type": "A", "TTL": 300}
    edited["ResourceRecords"] = [{"Value": "192.0.2.66"}]
    fleet.prod.route53.change_resource_record_sets(
        HostedZoneId=fleet.prod.zone_id("example.org"),
        ChangeBatch={"Changes": [{"Action": "UPSERT", "ResourceRecordSet": edited}]},
    )

    report = announced(fleet, results)

    drift = [{"address": "aws_route53_record.www_A", "action": "update", "attributes": ["records"]}]
    assert (verdict(report), report["drift"]) == (("drifted", "drift_detected"), drift)
    assert '["192.0.2.66"] → ["192.0.2.1"]' in report["diff"]
    assert "drifted" in fleet.tfleet("status").stdout
    assert fleet.prod.values("example.org")["www.example.org", "A"] == ["192.0.2.66"]

    repair = fleet.tfleet("reconcile", "prod", "--repair", "--json").result

    assert (repair["status"], repair["drift"]) == ("applied", drift)
    assert fleet.prod.values("example.org")["www.example.org", "A"] == ["192.0.2.1"]
    assert "drifted" not in fleet.tfleet("status").stdout
    assert_nothing_to_do(fleet, wanted)


def test_a_resource_s_own_repairs_leave_others_alone_and_stop_if_they_never_last(fleet):
    fleet.configure(worker={"max_repairs": 2})
    fleet.up()
    ann = user("ann") | {"drift": {"repair": "1s"}}
    applies(fleet, ann, user("bob"))
    results = fleet.client.subscribe()
    retag(fleet, "bob")

    # Each repair is undone before it has ended, as another tool that owns the tag would.
    for count in (1, 2):
        with fleet.rule("hold_after", action="UntagUser", times=1) as rule:
            if count == 1:
                retag(fleet, "ann")
            rule.wait()
            retag(fleet, "ann")
        assert announced(fleet, results, count)["status"] == "applied"

    assert verdict(announced(fleet, results, 3)) == ("drifted", "not_converging")
    assert fleet.status()["prod/iam"]["result"]["reason"] == "not_converging"
    assert [call.key for call in fleet.calls(action="UntagUser")] == ["ann", "ann"]
    assert fleet.prod.tags("bob") == {"by": "hand"}
    assert fleet.client.put(user("ann")).result()["status"] == "applied"
    assert fleet.prod.tags("ann") == {}
