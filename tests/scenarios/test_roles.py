"""Every route and every command, against every role."""

import re

from harness.api import Api, grant
from harness.resources import command_event, delete_event, put_event, user

ROLES = ["viewer", "publisher", "approver", "admin"]
VIEW, CHECK, PUBLISH = ROLES, ROLES[1:], ["publisher", "admin"]
OPERATE, ADMINISTER = ["approver", "admin"], ["admin"]
NOTHING, PROD, IAM = "0" * 32, {"scope": "prod"}, {"stack": "prod/iam"}
REVIEW = {"source": "tests", "event_id": NOTHING, "sync": "infra", "repository": "a/b"}
REVIEW |= {"pull_request": 1, "head": "0" * 40}


def routes(run, plan, event):
    """Each request, the roles that may make it, and the status that those get."""
    return [
        ("POST events", lambda: put_event(user("bob"), dryrun=True), PUBLISH, 202),
        ("GET events", {"source": "tests", "id": event}, VIEW, 200),
        ("GET me", {}, VIEW, 200),
        ("GET overview", {}, VIEW, 200),
        ("GET accounts", {}, VIEW, 200),
        ("POST accounts/prod/retire", {}, ADMINISTER, 409),
        ("POST accounts/prod/approve", {"labels_id": NOTHING}, ADMINISTER, 409),
        ("GET permissions", {}, VIEW, 200),
        ("GET search", {"q": "an"}, VIEW, 200),
        ("GET resources/iam_group/none", {}, VIEW, 404),
        ("GET undo", {"change_id": NOTHING}, VIEW, 404),
        ("POST undo", {"change_id": NOTHING}, PUBLISH, 404),
        ("POST reviews", REVIEW, PUBLISH, 404),
        ("GET stacks", {}, VIEW, 200),
        ("GET stacks/prod/iam", {}, VIEW, 200),
        ("GET resources", IAM, VIEW, 200),
        ("GET plans", {}, VIEW, 200),
        (f"GET plans/{plan}", {}, VIEW, 200),
        (f"GET runs/{run}", {}, VIEW, 200),
        ("GET logs", {"of": run}, VIEW, 200),
        ("GET history", {}, VIEW, 200),
        ("GET pauses", {}, VIEW, 200),
        ("GET rollouts", {}, VIEW, 200),
        ("GET workers", {}, VIEW, 200),
        ("GET load", {}, VIEW, 200),
        ("GET results", PROD, VIEW, 200),
        ("GET logs/stream", {"of": "dev/iam", "after": f"{run}:0"}, VIEW, 200),
        ("GET changes", {}, VIEW, 200),
        ("GET credentials", {"user": "ann", "account": "prod"}, VIEW, 200),
        (f"POST plans/{NOTHING}/approve", {}, OPERATE, 404),
        (f"POST plans/{NOTHING}/reject", {}, OPERATE, 404),
        (f"GET changes/{NOTHING}", {}, VIEW, 404),
        (f"POST changes/{NOTHING}/reject", {}, OPERATE, 404),
        (f"POST groups/{NOTHING}/approve", {}, OPERATE, 404),
        (f"POST groups/{NOTHING}/reject", {}, OPERATE, 404),
        ("POST cancel", {"scope": "staging"}, OPERATE, 409),
        ("POST pause", PROD, OPERATE, 409),
        ("POST resume", {"scope": "staging"}, OPERATE, 409),
        ("POST override", PROD | {"reason": "urgent"}, ADMINISTER, 409),
        (f"POST rollouts/{NOTHING}/resume", {}, OPERATE, 404),
        (f"POST rollouts/{NOTHING}/abandon", {}, OPERATE, 404),
        ("POST reconcile", PROD, CHECK, 202),
        ("POST reconcile", PROD | {"repair": True}, OPERATE, 202),
        ("GET modules/view", IAM, VIEW, 404),
        ("POST modules/refresh", PROD, OPERATE, 409),
        ("POST modules/retry", PROD, OPERATE, 202),
        ("GET dead", {}, ADMINISTER, 200),
        ("GET dead/body", {"id": "1"}, ADMINISTER, 404),
        ("POST dead/replay", {"all": True}, ADMINISTER, 200),
        ("POST dead/drop", {"all": True}, ADMINISTER, 200),
        ("GET state/versions", IAM, ADMINISTER, 200),
        ("GET state/config", IAM, ADMINISTER, 200),
        ("POST state/restore", IAM | {"version": "1"}, ADMINISTER, 404),
        ("POST rebuild", {}, ADMINISTER, 200),
    ]


def commands(run, plan):
    """The same for each type of event."""
    return [
        ("resource.put", user("ann"), PUBLISH, 202),
        ("resource.delete", {"kind": "iam_user", "name": "ann"}, PUBLISH, 202),
        ("plan.show", {"plan_id": plan}, VIEW, 200),
        ("plan.approve", {"plan_id": NOTHING}, OPERATE, 404),
        ("plan.reject", {"plan_id": NOTHING}, OPERATE, 404),
        ("change.show", {"change_id": NOTHING}, VIEW, 404),
        ("change.reject", {"change_id": NOTHING}, OPERATE, 404),
        ("change.show_undo", {"change_id": NOTHING}, VIEW, 404),
        ("change.undo", {"change_id": NOTHING}, PUBLISH, 404),
        ("resource.find", {"q": "an"}, VIEW, 200),
        ("resource.show", {"kind": "iam_group", "name": "none"}, VIEW, 404),
        ("review.keep", REVIEW, PUBLISH, 404),
        ("account.list", {}, VIEW, 200),
        ("account.retire", {"account": "prod"}, ADMINISTER, 409),
        ("account.approve", {"account": "prod", "labels_id": NOTHING}, ADMINISTER, 409),
        ("group.approve", {"group_id": NOTHING}, OPERATE, 404),
        ("group.reject", {"group_id": NOTHING}, OPERATE, 404),
        ("stack.list", {"scope": "*"}, VIEW, 200),
        ("stack.reconcile", PROD, CHECK, 202),
        ("module.refresh", PROD, OPERATE, 409),
        ("module.retry", PROD, OPERATE, 202),
        ("stack.cancel", {"scope": "staging"}, OPERATE, 409),
        ("stack.pause", PROD, OPERATE, 409),
        ("stack.resume", {"scope": "staging"}, OPERATE, 409),
        ("freeze.override", PROD | {"reason": "urgent"}, ADMINISTER, 409),
        ("rollout.list", {}, VIEW, 200),
        ("rollout.resume", {"rollout_id": NOTHING}, OPERATE, 404),
        ("rollout.abandon", {"rollout_id": NOTHING}, OPERATE, 404),
        ("run.show", {"run_id": run}, VIEW, 200),
        ("log.read", {"of": run}, VIEW, 200),
        ("history.read", {"scope": "*"}, VIEW, 200),
    ]


def test_every_route_and_command_is_open_to_its_roles_and_within_their_scope_alone(fleet):
    for role in ROLES:
        grant(fleet, f"token:{role}", role)
    grant(fleet, "token:roleless", None)
    grant(fleet, "token:other-account", "admin", accounts=["dev"])
    grant(fleet, "token:other-kind", "admin", kinds=["tgw_attachment"])
    api = Api(fleet.url(fleet.dispatcher()))
    fleet.worker(worker={"upkeep": "50ms"})
    admin = api.signed("admin")
    run = admin.result(event := put_event(user("ann")))["run_id"]
    plan = admin.result(delete_event("iam_user", "ann"))["plan_id"]
    assert admin.post("pause", PROD).ok

    table = routes(run, plan, event["id"])
    for name, data, roles, status in commands(run, plan):
        table.append(
            ("POST events", lambda n=name, d=data: command_event(n) | {"data": d}, roles, status)
        )

    def ask(caller, route, data):
        method, path = route.split()
        data = data() if callable(data) else data
        return caller.get(path, **data) if method == "GET" else caller.post(path, data)

    for route, data, roles, status in table:
        expected = {role: status if role in roles else 403 for role in ROLES}
        expected |= {"roleless": 200 if route == "GET me" else 403, "unknown": 401}
        got = {name: ask(api.signed(name), route, data).status for name in expected}
        assert (got, ask(api, route, data).status) == (expected, 401), (route, data)

        # An admin of something else is refused, or is told nothing of prod's users.
        for name, unseen in [("other-account", "prod|ann\\b"), ("other-kind", '"iam"|/iam|ann\\b')]:
            answer = ask(api.signed(name), route, data)
            if answer.status != 403:
                assert roles == VIEW or status == answer.status == 404, (name, route, answer)
                assert not re.search(unseen, answer.body.decode()), (name, route, answer)

    for name in ("other-account", "other-kind"):
        api.signed(name).post(f"plans/{plan}/approve", {}).problem(403)

    # Nothing can be added to the API without being added here.
    document = api.get("openapi.json").ok
    for path, methods in document["paths"].items():
        pattern = re.sub(r"\{\w+\}", "[^/]+", path.removeprefix("/api/v1/"))
        for method in methods:
            assert any(re.fullmatch(f"{method.upper()} {pattern}", it[0]) for it in table), path
    types = set(re.findall(r"'const': 'tfleet\.([\w.]+)'", str(document["components"]["schemas"])))
    assert types == {name for name, *_ in commands(run, plan)}
