"""Faults of AWS and of the bucket."""

import json
import time
from random import Random

from botocore.exceptions import ClientError

from chaos.injections import NoTargetError
from chaos.stage import Stage
from chaos.workload import ACCOUNTS
from faults.checks import STATE
from faults.settings import LEASE_SECONDS
from harness.services import BUCKET


def refuse_state_writes(stage: Stage, random: Random) -> None:
    with stage.fleet.rule("unavailable", action="PutObject", key=STATE):
        time.sleep(random.uniform(1, 4))


def throttle_account(stage: Stage, random: Random) -> None:
    with stage.fleet.rule("throttle", stage.fleet.accounts[random.choice(ACCOUNTS)]):
        time.sleep(random.uniform(1, 4))


def fail_account(stage: Stage, random: Random) -> None:
    with stage.fleet.rule("unavailable", stage.fleet.accounts[random.choice(ACCOUNTS)]):
        time.sleep(random.uniform(1, 4))


def lock_state_as_a_person(stage: Stage, random: Random) -> None:
    """Writes the lock as tofu's S3 backend does. Real tofu would take both cores for seconds."""
    fleet, suffix = stage.fleet, ".tfstate.tflock"
    account = fleet.accounts[random.choice(ACCOUNTS)]
    place = {"Bucket": BUCKET, "Key": fleet.key(account, "iam", suffix)}
    lock = {"ID": random.randbytes(16).hex(), "Who": "operator@laptop"}
    try:
        fleet.s3.put_object(**place, Body=json.dumps(lock), IfNoneMatch="*")
    except ClientError as error:
        raise NoTargetError from error

    time.sleep(LEASE_SECONDS * random.uniform(0.5, 2))
    if fleet.stored(account, "iam", suffix) == lock:
        fleet.s3.delete_object(**place)
    else:
        stage.history.incidents.append(f"a person's lock on {account.name}/iam was broken")
