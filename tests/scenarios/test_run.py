"""`tfleet run`: the whole job in one process, with no broker and no Redis."""

import sys

import pytest

from harness.resources import group, user
from harness.sandbox import finish
from scenarios.checks import changes, verdict

OWN_KEYS = {
    "Version": "2012-10-17",
    "Statement": [
        {
            "Effect": "Allow",
            "Action": "iam:*AccessKey*",
            "Resource": ["arn:aws:iam::*:user/${aws:username}", "arn:aws:s3:::%{if}/$${x}/%%{y}"],
        }
    ],
}


@pytest.mark.parametrize("binary", ["tofu", "terraform"])
def test_users_groups_policies_and_tags_reach_aws_with_their_text_unchanged(sandbox, binary):
    sandbox.configure(terraform={"binary": binary})
    policies = [{"name": "own-keys", "document": OWN_KEYS}]
    access = {"account": "prod", "groups": ["readers"], "policies": policies}
    resources = [
        group("readers", managed_policies=["ReadOnlyAccess"]),
        user("ann", access, tags={"team": "platform"}),
    ]

    outcome = sandbox.run(*resources)

    assert (outcome.code, outcome.statuses) == (0, {"prod/iam": "applied"})
    ann = {"tags": {"team": "platform"}, "groups": ["readers"], "policies": {"own-keys": OWN_KEYS}}
    assert sandbox.prod.iam_contents() == {
        "groups": {"readers": {"managed_policies": ["ReadOnlyAccess"]}},
        "users": {"ann": ann},
    }
    sandbox.assert_converged(*resources)


def test_a_second_run_changes_nothing(sandbox):
    sandbox.run(user("ann"))
    since = sandbox.cloud.mark()

    again = sandbox.run(user("ann"))

    assert (again.code, verdict(again.result)) == (0, ("unchanged", "no_changes"))
    assert not any(call.writes for call in sandbox.calls(since=since, service="iam"))


def test_a_dry_run_writes_nothing_anywhere(sandbox):
    outcome = sandbox.run(user("ann"), flags=["--dry-run"])

    assert (outcome.code, verdict(outcome.result)) == (0, ("planned", "dry_run"))
    assert outcome.result["resources"] == [{"address": "aws_iam_user.ann", "action": "create"}]
    assert [call for call in sandbox.calls() if call.writes] == []


def test_resources_that_the_files_omit_stay(sandbox):
    sandbox.set_deletion("allow")
    sandbox.run(user("ann"))

    assert changes(sandbox.run(user("bob")).result) == {"create": 1}
    assert sandbox.prod.users() == {"ann", "bob"}
    sandbox.assert_converged(user("ann"), user("bob"))


def test_prune_removes_resources_that_the_files_omit(sandbox):
    sandbox.set_deletion("allow")
    sandbox.run(user("ann"), user("bob"))

    assert changes(sandbox.run(user("bob"), flags=["--prune"]).result) == {"delete": 1}
    assert sandbox.prod.users() == {"bob"}
    sandbox.assert_converged(user("bob"))


def test_jobs_runs_stacks_side_by_side(sandbox):
    ann = user("ann", "prod", "staging", "dev")

    with sandbox.rule("hold_before", action="CreateUser") as rule:
        run = sandbox.start("run", sandbox.write(ann), "--json", "--jobs", "3")
        rule.wait(count=3)

    assert list(finish(run).statuses.values()) == ["applied"] * 3
    sandbox.assert_converged(ann)


def test_one_failure_stops_no_other_stack(sandbox):
    sandbox.rule("deny", sandbox.dev, action="CreateUser")

    outcome = sandbox.run(user("ann", "dev", "prod"), flags=["--jobs", "1"])

    assert (outcome.code, outcome.statuses) == (1, {"dev/iam": "failed", "prod/iam": "applied"})
    assert "AccessDenied" in outcome.stdout
    sandbox.assert_converged(user("ann", "prod"))


def test_credentials_of_another_account_are_refused(sandbox):
    sandbox.configure(accounts={"prod": {"assume_role": None}})

    outcome = sandbox.run(user("ann"), env=sandbox.cloud.environment(sandbox.dev.id))

    assert (outcome.code, verdict(outcome.result)) == (1, ("failed", "wrong_account"))
    assert sandbox.calls(service="iam") == []


def test_an_account_without_a_role_uses_the_ambient_credentials(sandbox):
    sandbox.configure(accounts={"prod": {"assume_role": None}})
    env = sandbox.cloud.environment(sandbox.prod.id)

    assert sandbox.run(user("ann"), env=env).code == 0
    assert sandbox.prod.users() == {"ann"}
    sandbox.assert_converged(user("ann"), env=env)


def test_a_user_that_someone_else_made_is_not_adopted_by_default(sandbox):
    sandbox.prod.iam.create_user(UserName="ann")

    for _ in range(2):
        assert sandbox.run(user("ann", tags={"team": "ours"})).statuses == {"prod/iam": "failed"}

    assert sandbox.prod.tags("ann") == {}


def test_a_terminal_gets_a_readable_plan_and_no_json(sandbox):
    path = sandbox.write(user("ann", tags={"team": "platform"}))
    on_a_terminal = [sys.executable, "-c", "import pty, sys; pty.spawn(sys.argv[1:])"]
    command = [*on_a_terminal, sandbox.binary, "run", path, "--dry-run"]

    screen = finish(sandbox.spawn("terminal", command, {"TERM": "xterm"})).stdout

    for text in ("prod/iam", "aws_iam_user.ann", "platform"):
        assert text in screen
    assert '"timestamp"' not in screen
