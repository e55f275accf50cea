"""What `examples/network/` expects to find in AWS."""

from dataclasses import dataclass
from typing import Self

from harness.network import Gateway, Vpc
from harness.sandbox import Sandbox


@dataclass(frozen=True)
class Hub:
    gateway: Gateway
    services: Vpc
    """The hub account's own VPC, already attached."""
    zone: str
    peer: Gateway
    peering: str
    prod: Vpc
    staging: Vpc

    @classmethod
    def create(cls, sandbox: Sandbox) -> Self:
        """Adds the account `network` if there is none, so it must come before tfleet starts.

        `staging` is in its AWS Organization, and `prod` is not.
        """
        network = sandbox.accounts.get("network") or sandbox.add_accounts("network")[0]
        sandbox.cloud.organize(network.id, sandbox.staging.id)
        gateway = Gateway.create(network, {"role": "hub"})
        services = Vpc.create(network, "10.0.0.0/16")
        services.attach(gateway)
        peer = Gateway.create(network.at("us-east-1"))
        prod = Vpc.create(sandbox.prod, "10.1.0.0/16", zones="abc")
        prod.add_table()
        prod.add_group("api")
        return cls(
            gateway,
            services,
            zone=services.add_private_zone("corp.internal"),
            peer=peer,
            peering=gateway.peer_with(peer),
            prod=prod,
            staging=Vpc.create(sandbox.staging, "10.2.0.0/16"),
        )
