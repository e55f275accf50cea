"""The provider proxy is only an optimisation: a run without it gives the same outcome.

TFLEET_TEST_SEED chooses another sequence of changes.
"""

import json
import os
import random

import pytest

from harness.fleet import Fleet
from harness.paths import PROVIDER_MIRROR
from harness.resources import delete_event, group, put_event, user

pytestmark = pytest.mark.slow

SEED = int(os.environ.get("TFLEET_TEST_SEED", "1"))
NAMES = ["ann", "bob", "cat", "dan"]
GROUPS = ["readers", "writers"]


@pytest.mark.parametrize("steps", [2, pytest.param(6, marks=pytest.mark.soak)])
def test_generated_changes_give_the_same_outcome_with_and_without_the_proxy(enter, services, steps):
    fleets = proxied, plain = enter(Fleet(services)), enter(Fleet(services))
    plain.configure(terraform={"provider_gate": False})
    for fleet in fleets:
        fleet.set_deletion("allow")
    [proxied_worker], [plain_worker] = proxied.up(), plain.up()
    desired = {}

    for event in generate(random.Random(SEED), desired, steps):
        sent = [fleet.client.send(event) for fleet in fleets]
        results = [comparable_result(event.result()) for event in sent]
        assert results[0] == results[1], event
        assert results[0]["status"] in ("applied", "unchanged")
        assert proxied.prod.iam_contents() == plain.prod.iam_contents(), event
        assert comparable_state(proxied) == comparable_state(plain), event

    assert proxied_worker.providers()
    assert not plain_worker.providers()
    for fleet in fleets:
        fleet.assert_converged(*desired.values(), terraform={"provider_gate": True})


def test_a_provider_that_the_proxy_cannot_start_runs_without_it_with_one_warning(fleet):
    fleet.configure(
        terraform={"provider_mirror": str(tofu_only_mirror(fleet.folder))},
        worker={"data_dir": str(fleet.folder / "data")},
    )
    [worker] = fleet.up()

    applied = fleet.client.put(user("ann")).result()
    again = fleet.client.put(user("ann")).result()

    assert (applied["status"], again["status"]) == ("applied", "unchanged")
    [warning] = worker.logs(level="WARN")
    assert "proxy" in warning["message"]


def generate(chance, desired, steps):
    """Yields events, and keeps `desired` in step. Every third one is a deletion."""
    for step in range(steps):
        present = [name for name in NAMES if name in desired]
        if step % 3 == 1:
            yield delete_event("iam_user", desired.pop(chance.choice(present))["name"])
            continue
        resources = [random_group(chance, name) for name in GROUPS]
        resources += [random_user(chance, name) for name in chance.sample(NAMES, 3)]
        desired.update({resource["name"]: resource for resource in resources})
        yield put_event(*resources)


def random_group(chance, name):
    return group(name, managed_policies=some(chance, ["ReadOnlyAccess", "SecurityAudit"]))


def random_user(chance, name):
    action = chance.choice(["s3:GetObject", "s3:ListBucket"])
    statement = {"Effect": "Allow", "Action": action, "Resource": "arn:aws:s3:::${aws:username}"}
    document = {"Version": "2012-10-17", "Statement": [statement]}
    access = {
        "account": "prod",
        "groups": some(chance, GROUPS),
        "policies": [{"name": name, "document": document} for name in some(chance, ["a", "b"])],
    }
    tags = {key: chance.choice(["x", "y"]) for key in some(chance, ["team", "cost"])}
    return user(name, access, tags=tags)


def some(chance, choices):
    return [choice for choice in choices if chance.random() < 0.5]


def comparable_result(result):
    return {key: result[key] for key in ("status", "reason", "changes", "resources", "outputs")}


def comparable_state(fleet):
    """Each object's attributes, without the account's number and the ids that are random."""
    text = json.dumps(fleet.state(fleet.prod, "iam")).replace(fleet.prod.id, "account")
    return {
        (resource["type"], resource["name"]): instance["attributes"] | {"id": "", "unique_id": ""}
        for resource in json.loads(text)["resources"]
        for instance in resource["instances"]
    }


def tofu_only_mirror(folder):
    [real] = PROVIDER_MIRROR.glob("*/hashicorp/aws/*/*/terraform-provider-*")
    stand_in = folder / "picky-mirror" / real.relative_to(PROVIDER_MIRROR)
    stand_in.parent.mkdir(parents=True)
    stand_in.write_text(f'#!/bin/sh\nps -o comm= -p $PPID | grep -q tofu && exec "{real}" "$@"\n')
    stand_in.chmod(0o755)
    return folder / "picky-mirror"
