"""The routes through which tests read the log and set rules. No bucket can have this name."""

import json
from typing import Any

from emulator.aws import Aws
from emulator.calls import Match
from emulator.rules import Rule
from emulator.wire import Reply, Request

PREFIX = "/_control/"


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
    raise ValueError(f"no such control command: {command}")
