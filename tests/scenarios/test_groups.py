"""One change to many accounts takes one review and one approval."""

from harness.api import Api, grant
from harness.pgp import Keyring
from harness.resources import delete_event, put_event, user
from scenarios.checks import assert_one_sentence, verdict

EVERYWHERE = {"accounts": {}}


def test_a_leaver_goes_from_every_account_with_one_approval_but_for_the_odd_one(enter, fleet):
    fleet.add_accounts("lab", "far")
    fleet.configure(accounts={"far": {"region": "us-east-1"}})
    fleet.up()
    ann = user("ann", EVERYWHERE | {"access_keys": ["a"], "console": True}, tags={"on": "prod"})
    ann["spec"]["pgp_key"] = enter(Keyring(fleet.folder / "gnupg")).curve25519("ann").base64
    assert fleet.submit(ann).code == 0
    fleet.dev.iam.attach_user_policy(
        UserName="ann", PolicyArn="arn:aws:iam::aws:policy/AdministratorAccess"
    )

    deleted = fleet.tfleet("delete", "iam_user", "ann")

    assert deleted.code == 3
    assert "4 accounts: far, lab, prod, staging" in deleted.stdout
    assert deleted.stdout.count("To proceed") == 2
    change = deleted.stdout.split()[-1]
    odd, usual = fleet.tfleet("plan", change, "--json").lines
    assert (odd["accounts"], len(usual["accounts"])) == (["dev"], 4)
    assert "AdministratorAccess" in odd["diff"]
    assert "AdministratorAccess" not in usual["diff"]
    assert_one_sentence(fleet.tfleet("approve", change), 2, "approve the groups")

    results = fleet.client.subscribe(pattern="*.iam.applied")
    assert fleet.tfleet("approve", usual["group_id"]).code == 0
    fleet.client.wait_until(lambda: len(results) == 4, "four accounts to lose ann")
    assert {it.json["data"]["change_id"] for it in results} == {change}
    assert [name for name, account in fleet.accounts.items() if account.users()] == ["dev"]

    assert fleet.tfleet("reject", change).code == 0
    assert [it["plans"][0]["state"] for it in fleet.tfleet("plan", change, "--json").lines] == [
        "rejected",
        "applied",
    ]


def test_an_approval_covers_later_waves_as_far_as_its_approver_may_and_the_plans_are_alike(fleet):
    fleet.add_accounts("lab")
    fleet.configure(accounts={"dev": {"labels": {"ring": "canary"}}})
    fleet.configure(rollout={"waves": [{"ring": "canary"}]}, dispatcher={"sweep": "100ms"})
    fleet.configure(access={"four_eyes": True})
    grant(fleet, "token:ci", "admin")
    grant(fleet, "token:sre", "approver", accounts=["dev", "staging", "lab"])
    api = Api(fleet.url(fleet.dispatcher()))
    fleet.worker()
    ci, sre = api.signed("ci"), api.signed("sre")

    def send(event, until="first"):
        results = ci.post("events", event, wait=100, until=until).ok["results"]
        return {it["account"]: it for it in results}

    send(put_event(user("ann", EVERYWHERE)) | {"immediate": True})
    fleet.accounts["lab"].iam.tag_user(UserName="ann", Tags=[{"Key": "by", "Value": "hand"}])
    dry = send(delete_event("iam_user", "ann") | {"dryrun": True})
    assert dry["dev"]["group_id"] == dry["prod"]["group_id"] != dry["lab"]["group_id"]
    sre.post(f"groups/{dry['dev']['group_id']}/approve", {}).problem(409)

    results = fleet.client.subscribe()
    canary = send(delete_event("iam_user", "ann"))["dev"]
    approval = f"groups/{canary['group_id']}/approve"
    assert "someone else" in ci.post(approval, {}).problem(403)["detail"]
    assert sre.post(approval, {}).ok["in_advance"] == 2

    def later():
        each = (it.json["data"] for it in results)
        found = [(it["account"], it["status"]) for it in each if it["status"] != "waiting"]
        return len(found) == 5 and sorted(found)

    assert fleet.client.wait_until(later, "the second wave") == [
        ("dev", "applied"),
        ("dev", "awaiting_approval"),
        ("lab", "awaiting_approval"),
        ("prod", "awaiting_approval"),
        ("staging", "applied"),
    ]
    seen = sre.get(f"changes/{canary['change_id']}").ok
    assert [it["accounts"] for it in seen["groups"]] == [["lab"], ["dev", "staging"]]


def test_rejecting_a_change_ends_its_rollout(fleet):
    fleet.configure(accounts={name: {"approval": "changes"} for name in fleet.accounts})
    fleet.configure(rollout={"size": 1}, dispatcher={"sweep": "100ms"})
    fleet.up()
    sent = fleet.client.put(user("ann", EVERYWHERE))

    assert fleet.tfleet("reject", sent.results()["dev/iam"]["change_id"]).code == 0

    assert {verdict(it)[0] for it in sent.results(final=True).values()} == {"cancelled"}
    assert fleet.client.ask("rollout.list") == {"rollouts": []}


def test_rejecting_a_change_stops_it_wherever_the_caller_may_though_it_needs_no_approval(fleet):
    fleet.configure(accounts={"dev": {"labels": {"ring": "canary"}}})
    fleet.configure(rollout={"waves": [{"ring": "canary"}]}, dispatcher={"sweep": "100ms"})
    grant(fleet, "token:ci", "admin")
    grant(fleet, "token:sre", "approver", accounts=["dev", "staging"])
    api = Api(fleet.url(fleet.dispatcher()))
    fleet.worker()
    ci, sre = api.signed("ci"), api.signed("sre")
    assert fleet.tfleet("pause", "dev").code == 0
    sent = ci.post("events", put_event(user("ann", EVERYWHERE)), wait=100, until="first")
    change = sent.ok["results"][0]["change_id"]

    rejected = sre.post(f"changes/{change}/reject", {}).ok

    assert (rejected["in_advance"], rejected["halted_rollout"]) == (2, True)
    assert ci.get(f"changes/{change}").ok["rollout"]["state"] == "halted"
    assert fleet.tfleet("resume", "dev").code == 0
    other = ci.post("events", put_event(user("bob", "dev")), wait=100, until="final")
    assert [it["status"] for it in other.ok["results"]] == ["applied"]
    assert (fleet.dev.users(), fleet.staging.users()) == ({"bob"}, set())
