"""Where moto's answer differs from AWS's in a way that the provider acts on."""

import json
from typing import Any

from moto.awslambda.models import LambdaFunction
from moto.ec2.models.elastic_network_interfaces import NetworkInterface
from moto.ec2.models.instances import Instance
from moto.ec2.models.route_tables import Route, RouteTable
from moto.sqs.models import Queue


def correct() -> None:
    _omit_empty_associations()
    _report_the_groups_of_interfaces()
    _list_propagated_routes()
    _keep_the_logging_of_functions()
    _keep_the_policies_of_queues()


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


def _keep_the_logging_of_functions() -> None:
    """Lambda always answers with a `LoggingConfig`. Without one, every plan would add it again."""
    function: Any = LambdaFunction
    create, update = function.__init__, function.update_configuration
    describe = function.get_configuration

    def created(it: Any, account_id: str, spec: dict[str, Any], *more: Any, **named: Any) -> None:
        it.logging = spec.get("LoggingConfig", {})
        create(it, account_id, spec, *more, **named)

    def updated(it: Any, changes: dict[str, Any]) -> Any:
        it.logging = changes.get("LoggingConfig", it.logging)
        return update(it, changes)

    def described(it: Any, on_create: bool = False) -> Any:
        default = {"LogFormat": "Text", "LogGroup": f"/aws/lambda/{it.function_name}"}
        return describe(it, on_create) | {"LoggingConfig": default | it.logging}

    function.__init__, function.update_configuration = created, updated
    function.get_configuration = described


def _keep_the_policies_of_queues() -> None:
    """The provider waits until it reads back what it has set. moto never answers with the
    `RedriveAllowPolicy`, drops the `Policy` when any other attribute is set, and puts spaces in the
    `RedrivePolicy`."""
    queue: Any = Queue
    queue.redrive_allow_policy = None
    queue.BASE_ATTRIBUTES = [*queue.BASE_ATTRIBUTES, "RedriveAllowPolicy"]
    assign, read = queue._set_attributes, queue.attributes.fget

    def assigned(it: Any, attributes: dict[str, Any], now: float | None = None) -> None:
        assign(it, {"Policy": getattr(it, "_policy_json", None) and it.policy} | attributes, now)
        it.redrive_allow_policy = it.redrive_allow_policy or None

    def attributes(it: Any) -> dict[str, Any]:
        found: dict[str, Any] = read(it)
        if found.get("RedrivePolicy"):
            found["RedrivePolicy"] = json.dumps(it.redrive_policy, separators=(",", ":"))
        return found

    queue._set_attributes, queue.attributes = assigned, property(attributes)
