"""The path of one call: rules, the extension or else moto, the log."""

import os
import threading
import time
from functools import cache

from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from werkzeug.test import run_wsgi_app

from emulator import (  # noqa: F401 (importing registers its actions)
    extension,
    iam_names,
    organizations_rules,
    route53_rules,
    s3_rules,
    sts_rules,
    wire,
)
from emulator.calls import Call
from emulator.corrections import correct
from emulator.identity import Identities
from emulator.rules import Rule, Rules
from emulator.tuning import tune
from emulator.wire import Reply, Request


class Aws:
    def __init__(self) -> None:
        os.environ["MOTO_IAM_LOAD_MANAGED_POLICIES"] = "true"
        os.environ["MOTO_EC2_LOAD_DEFAULT_AMIS"] = "false"
        tune()
        correct()
        self.world = extension.World()
        self.rules = Rules()
        self.log: list[Call] = []
        self.identities = Identities()
        self._moto = DomainDispatcherApplication(_backend)
        # To route a call, moto lists its own source folder, which costs more than the call itself.
        self._moto.get_backend_for_host = cache(self._moto.get_backend_for_host)
        # moto checks If-Match and then writes, with no lock between, and walks dictionaries that
        # other calls change. One call at a time makes each atomic and the log's order the true
        # one. Under the interpreter's own lock it costs no throughput.
        self.turn = threading.Lock()

    def answer(self, request: Request) -> Reply:
        call = wire.describe(request, self.identities)
        if self.identities.of(call.access_key).expired:
            return self._refuse(call, "expired")
        if not self.identities.of(call.access_key).may(call):
            return self._refuse(call, "deny")
        if call.service == "route53" and not self._admits(call):
            return self._refuse(call, "throttle")
        rule = self.rules.claim(call)
        if rule is None:
            return self._execute(call, request)
        match rule.effect:
            case "hold_before":
                _hold(rule, call)
                return self._execute(call, request)
            case "hold_after":
                reply = self._execute(call, request)
                _hold(rule, call)
                return reply
            case "hold_then_drop":
                _hold(rule, call)
                return self._refuse(call, "unavailable")
            case refusal:
                reply = self._refuse(call, refusal)
                rule.caught.append(call)
                return reply

    def _admits(self, call: Call) -> bool:
        with self.turn:
            account = self.world.route53[call.account]
            return account.admits(account.calls)

    def _execute(self, call: Call, request: Request) -> Reply:
        with self.turn:
            began = time.thread_time()
            request = sts_rules.shortened(self.world, call, iam_names.respelt(call, request))
            reply = (
                sts_rules.refusal(self.world, call)
                or organizations_rules.refusal(call)
                or s3_rules.refusal(self.world, call, request)
                or extension.answer(self.world, call, request)
                or self._ask_moto(call, request)
            )
            if call.action == "AssumeRole" and reply.status == 200:
                self.identities.remember(request.body, reply.body)
            if call.action == "CreateBucket" and reply.status == 200 and b"<Tag>" in request.body:
                s3_rules.keep_tags(call, request)
            call.cost = time.thread_time() - began
            return self._record(call, reply)

    def _ask_moto(self, call: Call, request: Request) -> Reply:
        environ = request.wsgi(HTTP_X_MOTO_ACCOUNT_ID=organizations_rules.answering_account(call))
        chunks, status, headers = run_wsgi_app(self._moto, environ, buffered=True)
        return Reply(int(status[:3]), list(headers), b"".join(chunks))

    def _refuse(self, call: Call, kind: str) -> Reply:
        with self.turn:
            return self._record(
                call, wire.empty(call.action) if kind == "empty" else wire.error(kind, call.service)
            )

    def _record(self, call: Call, reply: Reply) -> Reply:
        call.status, call.sequence, call.time = reply.status, len(self.log) + 1, time.time()
        self.log.append(call)
        return reply


def _backend(service: str) -> object:
    app = create_backend_app(service)
    app.debug = False  # So that a call which moto lacks is a 500 in the log, not a lost connection.
    return app


def _hold(rule: Rule, call: Call) -> None:
    rule.caught.append(call)
    rule.lifted.wait()
