"""From a request to the function that answers it, and back, in the service's own protocol."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from botocore import xform_name
from moto.backends import get_backend
from moto.core.exceptions import ServiceException
from moto.core.parse import PROTOCOL_PARSERS
from moto.core.request import Request as MotoRequest
from moto.core.routing import get_service_router
from moto.core.serialize import XFormedAttributePicker, get_serializer_class

from emulator import wire
from emulator.calls import Call
from emulator.extension.route53_account import Route53Account
from emulator.extension.world import World
from emulator.identity import partition_of
from emulator.wire import Reply, Request

type Fields = dict[str, Any]
"""A request or an answer, with the members' names as boto3 has them."""


class Refused(Exception):
    def __init__(self, code: str, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.code, self.status = code, status


@dataclass(frozen=True)
class Caller:
    world: World
    account: str
    region: str

    @property
    def partition(self) -> str:
        return partition_of(self.region)

    @property
    def route53(self) -> Route53Account:
        return self.world.route53[self.account]

    def arn(self, service: str, resource: str) -> str:
        return f"arn:{self.partition}:{service}:{self.region}:{self.account}:{resource}"

    def moto(self, service: str) -> Any:
        """What moto itself holds for this account."""
        place = self.region if service == "ec2" else self.partition
        return get_backend(service)[self.account][place]


type Handler = Callable[[Caller, Fields], Fields | None]
_HANDLERS: dict[tuple[str, str], Handler] = {}


def action(service: str) -> Callable[[Handler], Handler]:
    """Has a function answer the action that it is named after, or return None to let moto."""

    def register(handler: Handler) -> Handler:
        _HANDLERS[service, handler.__name__] = handler
        return handler

    return register


def answer(world: World, call: Call, request: Request) -> Reply | None:
    handler = _HANDLERS.get((call.service, xform_name(call.action)))
    if handler is None:
        return None
    operation, fields = _parse(call.service, request)
    try:
        result = handler(Caller(world, call.account, call.region), fields)
    except Refused as refusal:
        return wire.refusal(call.service, refusal.status, refusal.code, str(refusal))
    except ServiceException as moto_refusal:
        return _serialize(operation, moto_refusal)
    return None if result is None else _serialize(operation, result)


def _parse(service: str, request: Request) -> tuple[Any, Fields]:
    http = MotoRequest(request.wsgi())
    operation, in_path = get_service_router(service).match(http)
    parser = PROTOCOL_PARSERS[operation.service_model.protocol](operation, map_type=dict)
    parts = {
        "method": http.method,
        "values": http.values,
        "headers": http.headers,
        "body": request.body,
        "url_path": http.path,
        "url_params": in_path,
    }
    return operation, dict(parser.parse(parts))


def _serialize(operation: Any, result: object) -> Reply:
    model = operation.service_model
    serializer = get_serializer_class(model.service_name, model.protocol)
    reply = serializer(operation, value_picker=XFormedAttributePicker()).serialize(result)
    headers = [(name, str(value)) for name, value in reply["headers"].items()]
    return Reply(reply["status_code"], headers, reply["body"].encode())
