"""The routes through which tests read the log, set rules, and do what AWS has no call for."""

import json
import math
import time
from datetime import timedelta
from typing import Any

from emulator.aws import Aws
from emulator.calls import Match
from emulator.extension.dispatch import Caller
from emulator.extension.iam import secrets_of
from emulator.extension.vpc_routes import propagate
from emulator.extension.world import Bucket
from emulator.rules import Rule
from emulator.wire import Reply, Request

PREFIX = "/_control/"  # No bucket can have this name.


def answer(aws: Aws, request: Request) -> Reply:
    command = request.environ["PATH_INFO"].removeprefix(PREFIX)
    result = _run(aws, command, json.loads(request.body))
    body = json.dumps(result, default=vars).encode()
    return Reply(200, [("Content-Type", "application/json")], body)


def _run(aws: Aws, command: str, arguments: dict[str, Any]) -> object:
    match command:
        case "mark":
            return len(aws.log)
        case "calls":
            wanted = Match(**arguments["match"])
            return [call for call in aws.log[arguments["since"] :] if wanted.covers(call)]
        case "expired":
            return aws.identities.of(arguments["access_key"]).expired
        case "add-rule":
            return aws.rules.add(Rule(Match(**arguments.pop("match")), **arguments))
        case "caught":
            return list(aws.rules[arguments["rule"]].caught)
        case "lift":
            aws.rules[arguments["rule"]].lifted.set()
            return None
        case "organize":
            aws.world.organizations.append(set(arguments["accounts"]))
            return None
        case "disband":
            for members in aws.world.organizations:
                members.discard(arguments["account"])
            return None
        case "lag":
            aws.world.lagging.add(arguments["account"])
            return None
        case "catch-up":
            aws.world.lagging.discard(arguments["account"])
            return None
        case "limit-route53":
            aws.world.route53[arguments["account"]].set_limited(arguments["is_limited"])
            return None
        case "hold-changes":
            since = time.monotonic() if arguments["is_held"] else math.inf
            aws.world.route53[arguments["account"]].held_since = since
            return None
        case "forbid-external-shares":
            aws.world.closed.add(arguments["account"])
            return None
        case "shorten-pages":
            aws.world.short_pages.add(arguments["account"])
            return None
        case "age-report":
            aws.world.reports[arguments["account"]].made -= timedelta(hours=arguments["hours"])
            return None
        case "demand-external-id":
            aws.world.external_ids[arguments["account"]] = arguments["id"]
            return None
        case "shorten-sessions":
            aws.world.session_seconds[arguments["account"]] = arguments["seconds"]
            return None
        case "restrict-bucket":
            aws.world.buckets[arguments["name"]] = Bucket(
                arguments["region"], arguments["encryption"]
            )
            return None
        case "propagate-route":
            with aws.turn:
                caller = Caller(aws.world, arguments["account"], arguments["region"])
                propagate(caller, arguments["table"], arguments["to"])
            return None
        case "secrets":
            with aws.turn:
                caller = Caller(aws.world, arguments["account"], arguments["region"])
                return secrets_of(caller, arguments["user"])
    raise ValueError(f"no such control command: {command}")
