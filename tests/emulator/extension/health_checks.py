"""Route 53's health checks. moto gives no defaults, resets nothing and allows any update."""

import uuid
from ipaddress import ip_address, ip_network

from emulator.extension.dispatch import Caller, Fields, Refused, action

DEFAULTS = {
    "RequestInterval": 30,
    "FailureThreshold": 3,
    "MeasureLatency": False,
    "Inverted": False,
    "Disabled": False,
}
PRIVATE = [
    ip_network(it) for it in ("10.0.0.0/8", "127.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16")
]


@action("route53")
def create_health_check(caller: Caller, request: Fields) -> Fields:
    checks, given = _checks(caller), _present(request["HealthCheckConfig"])
    config = {**DEFAULTS, "EnableSNI": given["Type"].startswith("HTTPS"), **given}
    _check_address(config)
    reference = request["CallerReference"]
    check = next((it for it in checks.values() if it["CallerReference"] == reference), None)
    if check and check["HealthCheckConfig"] != config:
        raise Refused("HealthCheckAlreadyExists", f"{reference} was used for another check.", 409)
    if not check:
        made = {"Id": str(uuid.uuid4()), "CallerReference": reference, "HealthCheckVersion": 1}
        check = checks[str(made["Id"])] = {**made, "HealthCheckConfig": config}
    return {"HealthCheck": check, "Location": f"/healthcheck/{check['Id']}"}


@action("route53")
def get_health_check(caller: Caller, request: Fields) -> Fields:
    return {"HealthCheck": _find(caller, request)}


def _find(caller: Caller, request: Fields) -> Fields:
    if (check := _checks(caller).get(request["HealthCheckId"])) is None:
        raise Refused("NoSuchHealthCheck", f"No check has the id {request['HealthCheckId']}.", 404)
    return check


@action("route53")
def update_health_check(caller: Caller, request: Fields) -> Fields:
    check, changes = _find(caller, request), _present(request)
    del changes["HealthCheckId"]
    changes.pop("HealthCheckVersion", None)
    reset, config = changes.pop("ResetElements", []), check["HealthCheckConfig"]
    if "IPAddress" in changes and bool(changes["IPAddress"]) != ("IPAddress" in config):
        raise Refused("InvalidInput", "An IP address cannot be added to a check, or removed.")
    _check_address(changes)
    kept = {name: value for name, value in (config | changes).items() if name not in reset}
    check["HealthCheckConfig"] = {name: value for name, value in kept.items() if value != ""}
    check["HealthCheckVersion"] += 1
    return {"HealthCheck": check}


@action("route53")
def delete_health_check(caller: Caller, request: Fields) -> Fields:
    """Route 53 does not mind that a record set still has it."""
    del _checks(caller)[_find(caller, request)["Id"]]
    return {}


@action("route53")
def list_health_checks(caller: Caller, _request: Fields) -> Fields:
    checks = list(_checks(caller).values())
    return {"HealthChecks": checks, "IsTruncated": False, "Marker": "", "MaxItems": "100"}


def _checks(caller: Caller) -> dict[str, Fields]:
    checks: dict[str, Fields] = caller.moto("route53").health_checks
    return checks


def _present(fields: Fields) -> Fields:
    return {name: value for name, value in fields.items() if value not in (None, [], {})}


def _check_address(config: Fields) -> None:
    if (address := config.get("IPAddress")) and any(ip_address(address) in it for it in PRIVATE):
        raise Refused("InvalidInput", f"The IP address {address} is forbidden.")
