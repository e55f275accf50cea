"""The two accounts, and tfleet pointed at them."""

import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import boto3
import tomli_w
from botocore.exceptions import ClientError

from harness.paths import PROVIDER_MIRROR, tfleet_binary
from harness.process import Json

PATIENCE = 600
"""Seconds. A gateway takes minutes to come or go."""


class Tenant:
    """An account, through a role in it."""

    def __init__(self, role: str, region: str) -> None:
        self.role, self.region, self.id = role, region, role.split(":")[4]
        self._clients: dict[str, Any] = {}
        self._renewal = 0.0

    def client(self, service: str) -> Any:
        if time.monotonic() >= self._renewal:
            sts = boto3.client("sts", region_name=self.region)
            keys = sts.assume_role(RoleArn=self.role, RoleSessionName="conformance")["Credentials"]
            names = ("AccessKeyId", "SecretAccessKey", "SessionToken")
            self._session = boto3.Session(*(keys[it] for it in names), self.region)
            self._clients, self._renewal = {}, time.monotonic() + 1800
        if service not in self._clients:
            self._clients[service] = self._session.client(service)
        return self._clients[service]

    def list(self, service: str, operation: str, key: str, **arguments: object) -> list[Json]:
        pages = self.client(service).get_paginator(operation).paginate(**arguments)
        return [item for page in pages for item in page.get(key, [])]

    def vpc(self, cidr: str) -> tuple[str, str]:
        """Makes a VPC and a subnet in it."""
        ec2 = self.client("ec2")
        vpc = ec2.create_vpc(CidrBlock=cidr)["Vpc"]["VpcId"]
        ec2.get_waiter("vpc_available").wait(VpcIds=[vpc])
        block, zone = cidr.replace("/16", "/24"), f"{self.region}a"
        return vpc, ec2.create_subnet(VpcId=vpc, CidrBlock=block, AvailabilityZone=zone)["Subnet"][
            "SubnetId"
        ]


@dataclass
class Stage:
    hub: Tenant
    spoke: Tenant
    folder: Path
    chosen_image: str | None

    def __post_init__(self) -> None:
        accounts = {
            name: {"id": it.id, "region": it.region, "assume_role": it.role}
            for name, it in (("hub", self.hub), ("spoke", self.spoke))
        }
        config = {
            "state": {"url": f"file://{self.folder}/state"},
            "terraform": {"binary": "tofu", "provider_mirror": str(PROVIDER_MIRROR)},
            "worker": {"data_dir": str(self.folder / "data")},
            "modules": {"allow_inline": True},
            "accounts": accounts,
        }
        (self.folder / "tfleet.toml").write_text(tomli_w.dumps(config))

    @cached_property
    def image(self) -> str:
        latest = "/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64"
        ssm = self.hub.client("ssm")
        return self.chosen_image or str(ssm.get_parameter(Name=latest)["Parameter"]["Value"])

    @cached_property
    def gateway(self) -> Json:
        ec2 = self.hub.client("ec2")
        made = ec2.create_transit_gateway()["TransitGateway"]["TransitGatewayId"]

        def available() -> Json:
            [gateway] = ec2.describe_transit_gateways(TransitGatewayIds=[made])["TransitGateways"]
            assert gateway["State"] == "available", gateway["State"]
            return dict(gateway)

        return eventually(available)

    def run(self, resource: Json, *flags: str) -> Json:
        path = self.folder / "resource.json"
        path.write_text(json.dumps(resource))
        return self.tfleet("run", str(path), *flags)

    def tfleet(self, *arguments: str) -> Json:
        # None of the user's own settings may lead it to their fleet or their state.
        env = {name: it for name, it in os.environ.items() if not name.startswith("TFLEET_")}
        command = [str(tfleet_binary()), *arguments, "--json"]
        done = subprocess.run(command, cwd=self.folder, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout or done.stderr
        return dict(json.loads(done.stdout))


def eventually[T](attempt: Callable[[], T], patience: float = PATIENCE) -> T:
    """AWS shows a change only after a while."""
    deadline = time.monotonic() + patience
    while True:
        try:
            return attempt()
        except (AssertionError, ClientError):
            if time.monotonic() > deadline:
                raise
            time.sleep(3)


@contextmanager
def refused(*codes: str) -> Iterator[None]:
    """With no `codes`, any refusal will do."""
    try:
        yield
    except ClientError as error:
        if codes and error.response["Error"]["Code"] not in codes:
            raise
    else:
        raise AssertionError("AWS allowed it")
