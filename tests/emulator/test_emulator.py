"""The scenarios trust the emulator on these points, so they are checked."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from botocore.exceptions import ClientError

from harness.services import BUCKET


def at_once(count, action):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(action, range(count)))


def test_of_racing_conditional_writes_exactly_one_wins(sandbox):
    s3, key = sandbox.cloud.client("s3", sandbox.home), f"{sandbox.name}/contended"

    def race(**condition):
        def write(writer):
            try:
                body = f"{writer} after {condition}"
                return s3.put_object(Bucket=BUCKET, Key=key, Body=body, **condition)["ETag"]
            except ClientError:
                return None

        [winner] = filter(None, at_once(8, write))
        return winner

    etag = race(IfNoneMatch="*")
    for _ in range(5):
        etag = race(IfMatch=etag)

    statuses = [call.status for call in sandbox.calls(action="PutObject", key=key)]
    assert statuses == ([200] + [412] * 7) * 6


def test_concurrent_calls_all_take_effect_in_their_own_account(sandbox):
    def create(number):
        sandbox.prod.iam.create_user(UserName=f"user{number}")
        sandbox.dev.route53.create_hosted_zone(
            Name=f"{number}.example", CallerReference=str(number)
        )
        return sandbox.prod.users(), sandbox.dev.zones()

    at_once(8, create)

    assert (len(sandbox.prod.users()), sandbox.prod.zones()) == (8, [])
    assert (len(sandbox.dev.zones()), sandbox.dev.users()) == (8, set())


def test_managed_policies_are_attached_in_one_account_only(sandbox):
    for account in (sandbox.prod, sandbox.dev):
        account.iam.create_group(GroupName="readers")
    arn = "arn:aws:iam::aws:policy/ReadOnlyAccess"
    sandbox.prod.iam.attach_group_policy(GroupName="readers", PolicyArn=arn)

    attached = [a.iam_contents()["groups"]["readers"] for a in (sandbox.prod, sandbox.dev)]
    assert attached == [{"managed_policies": ["ReadOnlyAccess"]}, {"managed_policies": []}]


@pytest.mark.parametrize(
    ("effect", "while_held", "afterwards"),
    [
        ("hold_before", set(), {"ann"}),
        ("hold_after", {"ann"}, {"ann"}),
        ("hold_then_drop", set(), set()),
    ],
)
def test_a_held_call_stops_at_the_chosen_moment(sandbox, effect, while_held, afterwards):
    with ThreadPoolExecutor() as pool, sandbox.rule(effect, action="CreateUser") as rule:
        call = pool.submit(sandbox.prod.iam.create_user, UserName="ann")
        assert rule.wait().key == "ann"
        assert sandbox.prod.users() == while_held
        assert not call.done()

    assert sandbox.prod.users() == afterwards


def test_a_rule_refuses_only_the_calls_that_it_names(sandbox):
    sandbox.rule("throttle", sandbox.prod, action="ListUsers", skip=1, times=1)

    sandbox.prod.users()
    sandbox.dev.users()
    with pytest.raises(ClientError, match="Throttling"):
        sandbox.prod.users()
    sandbox.prod.users()


def test_a_role_session_belongs_to_the_roles_account(sandbox):
    sts = sandbox.cloud.client("sts", sandbox.home)
    reply = sts.assume_role(RoleArn=sandbox.prod.role, RoleSessionName="test")["Credentials"]
    env = {"AWS_ACCESS_KEY_ID": reply["AccessKeyId"]}
    program = "import boto3; print(boto3.client('sts').get_caller_identity()['Account'])"
    caller = sandbox.spawn("caller", ["python", "-c", program], env)

    assert (caller.wait(), caller.stdout.strip()) == (0, sandbox.prod.id)


def test_a_queue_keeps_each_policy_when_another_is_set(sandbox):
    sqs = sandbox.cloud.client("sqs", sandbox.prod.id)
    url = sqs.create_queue(QueueName="q")["QueueUrl"]
    policies = {
        "Policy": '{"Statement": [{"Sid": "a"}]}',
        "RedriveAllowPolicy": '{"redrivePermission": "denyAll"}',
    }

    for name, policy in policies.items():
        sqs.set_queue_attributes(QueueUrl=url, Attributes={name: policy})

    found = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["All"])["Attributes"]
    assert policies.items() <= found.items()
