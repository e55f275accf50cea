"""The fleet whose data is saved: its accounts, its configuration and its resources."""

from harness.account import Account
from harness.fleet import Fleet
from harness.modules import cluster, module, write_files
from harness.process import Json
from harness.resources import group, record, user, zone
from harness.specs import DOCUMENT

ACCOUNT_IDS = {"prod": "100000000101", "staging": "100000000102", "dev": "100000000103"}

SOURCES = "/proc/self/cwd/sources"
"""A folder in the worker's working folder, by a path that is the same on every machine."""

APP_V1 = """variable "name" {}
resource "terraform_data" "name" { input = var.name }
output "name" { value = terraform_data.name.output }
"""
APP_V2 = APP_V1 + 'resource "terraform_data" "port" { input = 443 }\n'


def app(version: str) -> Json:
    return module("app", source=f"{SOURCES}/{version}", variables={"name": "shop"})


ANN = user(
    "ann",
    {
        "account": "prod",
        "groups": [{"name": "readers", "expires": "2999-01-01"}],
        "policies": [{"name": "list", "document": DOCUMENT}],
    },
    tags={"team": "dns"},
    revision=3,
)
READERS = group("readers", managed_policies=["ReadOnlyAccess"])
ZONE = zone("example.org", record("www", "A", "192.0.2.1"), record("note", "TXT", "hello"))
CLUSTER = cluster("edge", cloud="metal", nodes={"hosts": ["n1[ansible_host=192.0.2.11]"]})
AUDITORS = {"kind": "iam_group", "name": "auditors", "accounts": {"env": "test"}}


def configure(fleet: Fleet, aws_url: str) -> None:
    """`dev` is the canary for `staging`. Only S3 is reached without going through `aws_url`."""
    fleet.accounts = {name: Account(name, fleet.cloud, id) for name, id in ACCOUNT_IDS.items()}
    fleet.prod, fleet.staging, fleet.dev = fleet.accounts.values()
    fleet.env |= {"AWS_ENDPOINT_URL": aws_url, "AWS_ENDPOINT_URL_S3": fleet.cloud.url}
    fleet.env |= {"TFLEET_ACTOR": "sre"}
    write_files(fleet.folder / "sources", {"v1/main.tf": APP_V1, "v2/main.tf": APP_V2})
    fleet.configure(
        accounts={it.name: {"id": it.id, "assume_role": it.role} for it in fleet.accounts.values()}
    )
    fleet.configure(
        accounts={
            "prod": {"drift": {"report": "300d"}},
            "staging": {"labels": {"env": "test"}},
            "dev": {"labels": {"env": "test", "ring": "canary"}},
        },
        rollout={"waves": [{"ring": "canary"}], "wait": "24h"},
        modules={"allowed_sources": [SOURCES]},
    )
