"""How callers are known, over HTTP and AMQP, and what keeps others from acting in their name."""

import json
import stat
import time
import tomllib
from http.cookies import SimpleCookie
from pathlib import Path

import pika
import pytest
import tomli_w
from joserfc.jwk import OctKey, RSAKey

from harness.api import Api, grant, token_of
from harness.identity_provider import CLIENT_SECRET, IdentityProvider
from harness.resources import command_event, delete_event, put_event, user
from harness.sandbox import merged
from harness.waiting import wait_until
from scenarios.checks import assert_one_sentence

PAUSE = {"scope": "dev"}


def with_cookies(api, answer):
    """The browser, after it has had that answer."""
    jar = SimpleCookie()
    for line in answer.headers.get_all("Set-Cookie"):
        assert "HttpOnly; SameSite=Lax" in line
        jar.load(line)
    return api.with_headers({"Cookie": "; ".join(f"{k}={v.value}" for k, v in jar.items())})


def test_with_no_access_table_http_needs_the_token_that_the_first_start_makes(fleet):
    fleet.configure(access=None)
    dispatcher = fleet.dispatcher()
    api, token = Api(fleet.url(dispatcher)), fleet.own_token

    assert "tfleet dashboard" in api.get("me").problem(401)["detail"]
    api.post("pause", PAUSE).problem(401)
    assert api.get("/readyz").status == 200
    assert api.with_headers(token).post("pause", PAUSE).ok["actor"] == "local"
    assert stat.S_IMODE((fleet.folder / "api-token").stat().st_mode) == 0o600
    assert fleet.tfleet("resume", "dev", api={"url": api.url}).code == 0
    assert fleet.api(fleet.dispatcher()).headers == token
    assert token["Authorization"].split()[1] not in dispatcher.stderr


def test_with_no_access_table_a_publisher_puts_and_deletes_and_the_command_line_operates(fleet):
    fleet.configure(access=None)
    fleet.up()
    client = fleet.client
    assert client.put(user("ann")).result()["status"] == "applied"
    deletion = client.delete("iam_user", "ann")
    plan = deletion.result()["plan_id"]

    for event in (
        command_event("plan.approve", plan_id=plan),
        command_event("stack.pause", scope="*"),
        command_event("stack.reconcile", scope="*", repair=True),
        put_event(user("bob")) | {"overridefreeze": "urgent"},
    ):
        assert client.send(event).rejected()["reason"] == "forbidden", event

    assert fleet.tfleet("reconcile", "prod", "--json").lines
    assert fleet.tfleet("approve", plan).code == 0
    assert deletion.result(final=True)["status"] == "applied"


def test_a_token_alone_closes_amqp_and_so_does_the_removal_of_the_last_grant(fleet):
    fleet.configure(access={"open_amqp": None})
    grant(fleet, "token:ci", None)
    dispatcher = fleet.dispatcher()
    assert fleet.client.put(user("ann")).rejected()["reason"] == "forbidden"

    config = Path(dispatcher.env["TFLEET_CONFIG"])
    settings = tomllib.loads(config.read_text())
    config.write_text(tomli_w.dumps(merged(settings, {"access": None})))
    dispatcher.wait_for_log("configuration reloaded")

    assert fleet.client.put(user("ann")).rejected()["reason"] == "forbidden"


def test_a_browser_s_cookie_acts_only_for_the_dashboard_s_own_pages(fleet):
    grant(fleet, "token:on-call", "approver")
    api = Api(fleet.url(fleet.dispatcher(http={"public_url": "https://tfleet.example.org"})))
    api.post("/auth/token", {"token": "wrong"}).problem(401)
    signed_in = api.post("/auth/token", {"token": token_of("on-call")})
    assert signed_in.headers["Set-Cookie"].endswith("; Secure")
    browser = with_cookies(api, signed_in)

    for headers in (
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site", "Origin": api.url},
        {"Origin": "https://tfleet.example.org.example.com"},
        {"Origin": "null"},
    ):
        for path in ("pause", "/auth/token", "/auth/logout"):
            browser.with_headers(headers).post(path, PAUSE).problem(403)
    assert browser.get("pauses").ok["items"] == []
    own = browser.with_headers({"Sec-Fetch-Site": "same-origin"})
    assert own.post("pause", PAUSE).ok["actor"] == "on-call"
    assert browser.with_headers({"Origin": "https://tfleet.example.org"}).post("resume", PAUSE).ok

    with browser.stream("results") as other_tab:
        with_cookies(api, own.post("/auth/logout", {})).get("me").problem(401)
        assert list(other_tab) == []
    browser.get("me").problem(401)


def test_people_sign_in_through_a_provider_and_no_other_token_will_do(fleet, enter):
    provider = enter(IdentityProvider())
    (fleet.folder / "secret").write_text(f"{CLIENT_SECRET}\n")
    oidc = provider.settings | {"client_secret": None, "client_secret_file": "secret"}
    fleet.configure(access={"oidc": oidc}, http={"public_url": "http://localhost:8640"})
    grant(fleet, "group:sre", "approver")
    grant(fleet, "user:*@example.org", "viewer")
    api, other = (Api(fleet.url(fleet.dispatcher())) for _ in range(2))

    def sign_in(page="/", key=None, **claims):
        begun = api.get(api.get("me").problem(401)["sign_in"], next=page)
        back = provider.authorize(
            begun.headers["Location"],
            key,
            **{"email": "a@example.org", "email_verified": True, **claims},
        )
        # Whoever has only the link cannot finish it, and any dispatcher can.
        other.get(back).problem(403)
        return with_cookies(other, begun).get(back)

    def roles(answer):
        return [it["role"] for it in with_cookies(api, answer).get("me").ok["grants"]]

    member = sign_in("/#/rollouts", groups=["sre", *(f"group-{n}" for n in range(500))])
    assert (member.headers["Location"], roles(member)) == ("/#/rollouts", ["approver", "viewer"])
    assert len(member.headers["Set-Cookie"]) < 1000
    assert with_cookies(api, member).post("pause", PAUSE).ok["actor"] == "a@example.org"
    assert roles(sign_in(email="B@Example.org")) == ["viewer"]
    assert roles(sign_in(email="c@example.org.example.com")) == []
    assert roles(sign_in(email="c@example.com", groups=["/sre"])) == ["approver"]
    provider.user_info = {"sub": "1", "groups": ["sre"]}
    assert roles(sign_in(email="c@example.com")) == ["approver"]
    for page in ("//example.org", "/\\example.org", "https://example.org"):
        assert sign_in(page).headers["Location"] == "/"

    for fault in (
        {"aud": "another-client"},
        {"iss": "https://id.example.org"},
        {"exp": int(time.time()) - 600},
        {"nonce": "another"},
        {"email_verified": False},
        {"email_verified": None},
        {"email": None},
        {"key": RSAKey.generate_key(2048)},
        {"key": OctKey.import_key(CLIENT_SECRET * 2)},
    ):
        sign_in(**fault).problem(403)
    session = with_cookies(api, member).headers["Cookie"].split(";")[0]
    attempt = with_cookies(api, api.get("/auth/login")).headers["Cookie"]
    for cookie in (session[:-4] + "AAAA", attempt.replace("attempt", "session", 1)):
        api.with_headers({"Cookie": cookie}).get("me").problem(401)
    assert not any(CLIENT_SECRET in process.stderr for process in fleet.processes)


@pytest.mark.parametrize(("network", "status"), [("127.0.0.1", 200), ("192.0.2.0/24", 401)])
def test_a_proxy_is_believed_only_from_its_address_and_with_its_secret(fleet, network, status):
    proxy = {"from": [network], "secret": "shared", "groups_header": "X-Forwarded-Groups"}
    fleet.configure(access={"proxy": proxy})
    grant(fleet, "group:sre", "approver")
    person = {"X-Forwarded-Email": "a@example.org", "X-Forwarded-Groups": "staff, sre"}
    api = Api(fleet.url(fleet.dispatcher()), person)

    api.post("pause", PAUSE).problem(401)
    api.with_headers({"X-Tfleet-Proxy-Secret": "wrong"}).post("pause", PAUSE).problem(401)
    assert (
        api.with_headers({"X-Tfleet-Proxy-Secret": "shared"}).post("pause", PAUSE).status == status
    )


def test_whoever_sent_a_change_cannot_approve_it_even_after_redis_is_lost(fleet):
    fleet.configure(access={"four_eyes": True}, worker={"upkeep": "100ms"})
    for name in ("portal", "requester", "ci", "reviewer"):
        grant(fleet, f"token:{name}", "admin")
    grant(fleet, "token:narrow", "approver", names=["svc-*"])
    api = Api(fleet.url(fleet.dispatcher()))
    fleet.worker()
    portal = api.signed("portal")
    portal.result(put_event(user("ann")))
    plan = portal.result(delete_event("iam_user", "ann") | {"actor": "Requester"})["plan_id"]

    def assert_refused(plan):
        for name in ("portal", "requester"):
            refused = api.signed(name).post(f"plans/{plan}/approve", {}).problem(403)
            assert "someone else must approve" in refused["detail"]
        disguised = command_event("plan.approve", plan_id=plan) | {"actor": "reviewer"}
        portal.post("events", disguised).problem(403)
        api.signed("narrow").post(f"plans/{plan}/approve", {}).problem(403)

    assert_refused(plan)
    assert api.signed("ci").result(delete_event("iam_user", "ann"))["plan_id"] == plan
    assert_refused(plan)
    wait_until(lambda: not fleet.redis.client.xlen("tfleet:1:history"), "the history's archiving")
    fleet.redis.client.flushall()
    [again] = wait_until(lambda: portal.get("plans").ok["items"], "the plan to be held again")
    assert_refused(again["plan_id"])
    assert api.signed("reviewer").post(f"plans/{again['plan_id']}/approve", {}).ok
    assert fleet.history()[1:] == [
        ("Requester via portal", "delete"),
        ("ci", "delete"),
        ("reviewer", "approve"),
    ]


def test_a_publisher_on_amqp_is_its_verified_user_and_keeps_to_its_grant(fleet):
    limits = {"accounts": ["prod"], "kinds": ["route53_record"], "names": ["portal-*"]}
    grant(fleet, "amqp:dns-portal", "publisher", domains=["*.apps.example.org"], **limits)
    grant(fleet, "amqp:tfleet-operator", "admin")
    fleet.dispatcher()
    connection = pika.BlockingConnection(
        pika.URLParameters(fleet.broker.url(fleet.vhost, "dns-portal"))
    )
    fleet.cleanup.callback(connection.close)
    channel = connection.channel()
    channel.confirm_delivery()
    queue = channel.queue_declare("dns-portal.replies", exclusive=True).method.queue
    replies = channel.consume(queue, auto_ack=True, inactivity_timeout=300)

    def publish(event, user_id="dns-portal", reply_to=queue):
        properties = pika.BasicProperties(user_id=user_id, reply_to=reply_to)
        channel.basic_publish("tfleet.events", "dns", json.dumps(event), properties)

    def send(event, **properties):
        publish(event, **properties)
        return json.loads(next(replies)[2])["data"]

    def record(label="portal-shop", name="shop.apps", account="prod"):
        spec = {"zone": "example.org", "name": name, "type": "A", "values": ["192.0.2.1"]}
        return {"kind": "route53_record", "name": label, "account": account, "spec": spec}

    administrator = user(
        "portal-root", {"account": "prod", "managed_policies": ["AdministratorAccess"]}
    )
    for event in (
        put_event(administrator),
        put_event(record(), administrator),
        put_event(record(account="dev")),
        put_event(record(label="theirs")),
        put_event(record(name="www")),
        put_event(record()) | {"overridefreeze": "urgent"},
        delete_event("route53_zone", "example.org", "prod"),
        command_event("plan.approve", plan_id="0" * 32) | {"actor": "tfleet-operator"},
    ):
        assert send(event)["reason"] == "forbidden", event
    assert "user_id" in send(put_event(record()), user_id=None)["errors"][0]["message"]
    assert fleet.status() == {}

    # Its replies are sent by the dispatcher, which may write where the publisher may not.
    for own in ("tfleet.events", "tfleet.jobs", "tfleet.dead"):
        publish(command_event("stack.list", scope="prod"), reply_to=own)
    accepted = put_event(record())
    assert send(accepted)["stacks"]
    assert len(fleet.logs("event rejected")) == 9
    wait_until(lambda: fleet.client.depth("tfleet.jobs"), "the job")
    assert [fleet.client.depth(f"tfleet.{own}") for own in ("jobs", "dead")] == [1, 0]
    assert fleet.history() == [("dns-portal", "put")]

    # The command line names its user, and another's replies are not to be had by repeating an id.
    operator = {"url": fleet.broker.url(fleet.vhost, "tfleet-operator")}
    fleet.tfleet("pause", "dev")
    assert fleet.submit(user("ann", "dev"), broker=operator).result["status"] == "waiting"
    assert_one_sentence(fleet.submit(user("ann", "dev")), 2, "guest has no role")
    theirs = fleet.tfleet("history", "--json").lines[-1]["event_id"]
    repeated = send(accepted | {"source": "tfleet-cli", "id": theirs})
    assert "another sender" in repeated["errors"][0]["message"]
    with pytest.raises(pika.exceptions.ChannelClosedByBroker, match="user_id"):
        publish(accepted, user_id="tfleet-operator")
