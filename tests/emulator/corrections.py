"""Where moto's answer differs from AWS's in a way that the provider acts on."""

from typing import Any

from moto.ec2.models.elastic_network_interfaces import NetworkInterface
from moto.ec2.models.instances import Instance
from moto.ec2.models.route_tables import Route, RouteTable


def correct() -> None:
    _omit_empty_associations()
    _report_the_groups_of_interfaces()
    _list_propagated_routes()


def _omit_empty_associations() -> None:
    """The provider takes even an empty one for a public address, and replaces a private machine."""
    interface: Any = NetworkInterface
    association = interface.association.fget
    interface.association = property(lambda it: association(it) or None)


def _report_the_groups_of_interfaces() -> None:
    """A machine's security groups are its first interface's, however they were given."""
    instance: Any = Instance
    launch = instance.prep_nics

    def prepare(machine: Any, *arguments: Any, **named: Any) -> None:
        launch(machine, *arguments, **named)
        machine.security_groups = machine.security_groups or list(machine.nics[0].group_set)

    instance.prep_nics = prepare


def _list_propagated_routes() -> None:
    """They follow the static ones."""
    table: Any = RouteTable
    route: Any = Route
    static, origin = table.routes.fget, route.origin.fget
    table.routes = property(lambda it: static(it) + getattr(it, "propagated", []))
    route.origin = property(
        lambda it: "EnableVgwRoutePropagation" if hasattr(it, "is_propagated") else origin(it)
    )
