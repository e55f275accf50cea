"""The OpenAPI and AsyncAPI documents say what the dispatcher does."""

import jsonschema
from openapi_spec_validator import validate

from harness.api import Api, grant, token_of
from harness.paths import BIN
from harness.resources import command_event, put_event, user
from harness.sandbox import finish

# A schema cannot say that an account must exist, so a valid request may well be refused.
CHECKS = ["--checks", "all", "--exclude-checks", "positive_data_acceptance"]
SETTINGS = """
[parameters]
"path.account" = "prod"
"path.stack" = "iam"
"query.stack" = "prod/iam"
"query.of" = "prod/iam"
"query.wait" = 0
"""


def test_schemathesis_finds_that_the_api_matches_its_document(fleet):
    grant(fleet, "token:fuzzer", "admin")
    fleet.configure(http={"rate": 10_000, "burst": 10_000}, worker={"upkeep": "50ms"})
    api = Api(fleet.url(fleet.dispatcher())).signed("fuzzer")
    fleet.worker()
    assert api.result(put_event(user("ann")))["status"] == "applied"
    # Whatever the fuzzer sends is then stored, and none of it is run.
    assert api.post("pause", {"scope": "prod"}).ok
    validate(api.get("openapi.json").ok)

    (fleet.folder / "schemathesis.toml").write_text(SETTINGS)
    command = [BIN / "schemathesis", "run", f"{api.url}/api/v1/openapi.json"]
    command += ["--header", f"Authorization: Bearer {token_of('fuzzer')}", *CHECKS]
    command += ["--phases", "fuzzing", "--max-examples", "10", "--seed", "1", "--no-shrink"]
    # A stream has no end to wait for.
    command += ["--exclude-operation-id-regex", "^follow_(results|changes)$"]
    fuzzed = finish(fleet.spawn("schemathesis", command))
    assert fuzzed.code == 0, fuzzed.stdout
    assert not fleet.logs("panicked")


def test_real_messages_fit_the_asyncapi_document(fleet):
    document = fleet.api(fleet.dispatcher()).get("asyncapi.json").ok

    def follow(link):
        target = document
        for name in link["$ref"].split("/")[1:]:
            target = target[name]
        return follow(target) if "$ref" in target else target

    def fits(channel, message):
        [link] = follow(channel)["messages"].values()
        schema = {"allOf": [follow(link)["payload"]], "components": document["components"]}
        return jsonschema.Draft7Validator(schema).is_valid(message)

    take, announce = document["operations"]["takeEvent"], document["operations"]["announceResult"]
    results = follow(announce["channel"])
    announced = fleet.client.subscribe(results["bindings"]["amqp"]["exchange"]["name"])
    pause = fleet.client.send(command_event("stack.pause", scope="*"))
    put, refused = fleet.client.put(user("ann")), fleet.client.put({"kind": "iam_user"})
    assert (put.result()["status"], bool(refused.rejected())) == ("waiting", True)
    [result] = fleet.client.wait_until(lambda: announced, "the result")

    assert [fits(take["channel"], it.event) for it in (pause, put, refused)] == [True, True, False]
    replies = [reply for replies in fleet.client.replies.values() for reply in replies]
    assert all(fits(take["reply"]["channel"], reply) for reply in replies)
    assert fits(announce["channel"], result.json)
    assert result.routing_key == results["address"].format(
        account="prod", family="iam", status="waiting"
    )
