"""Each kind's life: create, change, drift, adopt and delete. After each step, a plan is empty."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from conformance import contents
from conformance.stage import Stage, eventually
from conformance.table import NotChecked, Table
from harness.modules import cluster, module
from harness.process import Json
from harness.resources import group, owned_record, policy, record, role, user, zone
from harness.specs import retired_key, with_spec

DOMAIN = "tfleet-conformance.org"
PARAMETER = """
variable "value" {}
resource "aws_ssm_parameter" "it" {
  name  = "tfleet-conformance"
  type  = "String"
  value = var.value
}
"""


@dataclass
class Life:
    stage: Stage
    first: Json
    second: Json
    meddle: Callable[[], object]
    """Changes by hand what `second` has declared."""

    def create(self) -> None:
        self.before = self._contents()
        self._apply(self.first)

    def change(self) -> None:
        self._apply(self.second)

    def drift(self) -> None:
        self.meddle()

        def notice() -> None:
            assert self.stage.run(self.second, "--dry-run")["resources"], "the plan is empty"

        eventually(notice, patience=60)
        self._apply(self.second)

    def adopt(self) -> None:
        if self.first["kind"] in ("module", "cluster"):
            raise NotChecked("the kind has no `adopt`")
        self._delete("--forget")
        adopted = self._apply(with_spec(self.second, adopt=True))
        assert {it["action"] for it in adopted["resources"]} == {"import"}, adopted["resources"]

    def delete(self) -> None:
        self._delete()

        def gone() -> None:
            assert self._contents() == self.before, self._contents() - self.before

        eventually(gone)

    def _apply(self, resource: Json) -> Json:
        result = self.stage.run(resource, "--allow-deletion")
        assert result["status"] == "applied", result["message"]
        second = self.stage.run(resource, "--dry-run")
        assert not second["resources"], f"the second plan is not empty: {second['diff']}"
        return result

    def _delete(self, *flags: str) -> None:
        kind, name = self.first["kind"], self.first["name"]
        account = ["--account", "hub"] if "account" in self.first else []
        self.stage.tfleet("delete", kind, name, *account, "--local", "--allow-deletion", *flags)

    def _contents(self) -> set[str]:
        return {name for it in (self.stage.hub, self.stage.spoke) for name, _ in contents.of(it)}


def check(stage: Stage, table: Table) -> None:
    for life in lives(stage):
        for step in (life.create, life.change, life.drift, life.adopt, life.delete):
            if not table.run(life.first["kind"], step.__name__, step):
                break
    table.run("iam_retired_key", "deactivate, then delete", retire, stage)


def lives(stage: Stage) -> Iterator[Life]:
    hub, grants = stage.hub, {"managed_policies": ["readonlyaccess"]}
    arn = f"arn:{hub.role.split(':')[1]}:iam::%s:policy/%s"
    read_only = {"PolicyArn": arn % ("aws", "ReadOnlyAccess")}

    def life(first: Json, meddle: Callable[[], object], **changes: object) -> Life:
        first |= {"account": "hub"} if "account" in first else {}
        return Life(stage, first, with_spec(first, **changes), meddle)

    def call(service: str, operation: str, **arguments: object) -> Callable[[], object]:
        return lambda: getattr(hub.client(service), operation)(**arguments)

    def readdress(name: str) -> Callable[[], object]:
        wrong = {
            "Name": f"{name}.{DOMAIN}",
            "Type": "A",
            "TTL": 60,
            "ResourceRecords": [{"Value": "192.0.2.9"}],
        }
        batch = {"Changes": [{"Action": "UPSERT", "ResourceRecordSet": wrong}]}

        def meddle() -> None:
            [own] = hub.list("route53", "list_hosted_zones", "HostedZones")
            hub.client("route53").change_resource_record_sets(
                HostedZoneId=own["Id"], ChangeBatch=batch
            )

        return meddle

    other = {"PolicyDocument": json.dumps(policy("p", "s3:GetObject")["spec"]["document"])}
    rewrite = call(
        "iam", "create_policy_version", PolicyArn=arn % (hub.id, "p"), SetAsDefault=True, **other
    )
    yield life(policy("p"), rewrite, **policy("p", "logs:GetLogEvents")["spec"])
    yield life(group("g"), call("iam", "detach_group_policy", GroupName="g", **read_only), **grants)
    detach = call("iam", "detach_role_policy", RoleName="r", **read_only)
    yield life(role("r", {"AWS": stage.spoke.id}), detach, max_session="2h", **grants)
    detach = call("iam", "detach_user_policy", UserName="u", **read_only)
    yield life(user("u", "hub"), detach, access=[{"account": "hub", **grants}], tags={"a": "b"})

    records = [record("www", "A", "192.0.2.2"), record("@", "TXT", 'a "quoted" ' + "x" * 300)]
    yield life(zone(DOMAIN, record("www", "A", "192.0.2.1")), readdress("www"), records=records)
    stage.run(zone(DOMAIN, account="hub"))
    shop = owned_record("shop", record("shop", "A", "192.0.2.1"), zone=DOMAIN)
    yield life(shop, readdress("shop"), values=["192.0.2.2"])

    vpc, _ = stage.spoke.vpc("10.1.0.0/16")
    default = stage.gateway["Options"]["AssociationDefaultRouteTableId"]
    spec = {
        "transit_gateway": {"id": stage.gateway["TransitGatewayId"]},
        "vpc": {"account": "spoke", "id": vpc},
        "association": default,
    }

    def unroute() -> None:
        own = [{"Name": "vpc-id", "Values": [vpc]}]
        [table] = stage.spoke.list("ec2", "describe_route_tables", "RouteTables", Filters=own)
        stage.spoke.client("ec2").delete_route(
            RouteTableId=table["RouteTableId"], DestinationCidrBlock="10.0.0.0/8"
        )

    attachment = {"kind": "tgw_attachment", "name": "a", "account": "hub", "spec": spec}
    yield life(attachment, unroute, routes=["10.0.0.0/8"])

    overwrite = call(
        "ssm", "put_parameter", Name="tfleet-conformance", Value="0", Type="String", Overwrite=True
    )
    yield life(
        module("m", PARAMETER, variables={"value": "1"}), overwrite, variables={"value": "2"}
    )

    def untag() -> None:
        running = [{"Name": "instance-state-name", "Values": ["running"]}]
        [made] = hub.list("ec2", "describe_instances", "Reservations", Filters=running)
        hub.client("ec2").delete_tags(
            Resources=[made["Instances"][0]["InstanceId"]], Tags=[{"Key": "a"}]
        )

    nodes = {"count": 1, "size": "t3.micro", "volumes": [1]}
    machines: Json = {"image": stage.image, "subnets": [hub.vpc("10.2.0.0/16")[1]], "nodes": nodes}
    yield life(
        cluster("c", cloud="aws", addresses="public", ssh={"wait": 0}, **machines),
        untag,
        tags={"a": "b"},
    )


def retire(stage: Stage) -> None:
    iam = stage.hub.client("iam")
    iam.create_user(UserName="retiring")
    key = iam.create_access_key(UserName="retiring")["AccessKey"]["AccessKeyId"]

    def has(*statuses: str) -> None:
        keys = iam.list_access_keys(UserName="retiring")["AccessKeyMetadata"]
        assert tuple(it["Status"] for it in keys) == statuses, keys

    stage.run(retired_key(key, "hub", keep=True))
    eventually(lambda: has("Inactive"), patience=60)
    stage.run(retired_key(key, "hub"))
    eventually(has, patience=60)
