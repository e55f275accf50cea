"""Passwords and secret keys reach their user encrypted, and keys are rotated and retired."""

import json

import pytest

from faults.checks import LOCK, done, succeeds
from faults.settings import with_short_intervals
from harness import by_hand
from harness.expiry import Expiry, from_now
from harness.pgp import Keyring
from harness.results import actions, applies, assert_nothing_to_do
from harness.services import BUCKET
from harness.specs import prod_user, retired_key
from scenarios.checks import verdict


@pytest.fixture
def keyring(enter, fleet):
    return enter(Keyring(fleet.folder / "gnupg"))


def decrypted(keyring, credentials, user):
    """In the form of `Account.secrets`."""
    return {
        item.get("access_key_id", "password"): keyring.decrypt(
            item.get("encrypted_secret") or item["encrypted_password"]
        )
        for item in credentials
        if item["user"] == user
    }


def assert_nowhere(fleet, secrets):
    """In no state, manifest, log, message or file of Redis's."""
    keys = fleet.stored_keys()
    objects = (fleet.s3.get_object(Bucket=BUCKET, Key=key)["Body"].read() for key in keys)
    files = (path.read_bytes() for path in fleet.folder.rglob("*") if path.is_file())
    everything = b"".join([*objects, *files, json.dumps(fleet.client.replies).encode()])
    assert secrets
    for secret in secrets:
        # Go's JSON has escapes for these three, any of which a password may hold.
        escaped = secret.translate({ord(c): f"\\u{ord(c):04x}" for c in "<>&"})
        assert secret.encode() not in everything
        assert escaped.encode() not in everything


def test_gpg_decrypts_what_is_delivered_and_no_clear_secret_is_kept(fleet, keyring):
    rsa, curve = keyring.rsa("rsa"), keyring.curve25519("curve")
    keys = {"ann": rsa.armoured, "bob": rsa.base64, "cat": curve.armoured, "dan": curve.base64}
    users = [prod_user(name, key, console=True, access_keys=["a"]) for name, key in keys.items()]
    fleet.up()

    credentials = applies(fleet, *users)["credentials"]

    secrets = {name: fleet.prod.secrets(name) for name in keys}
    assert {name: decrypted(keyring, credentials, name) for name in keys} == secrets
    assert [len(found) for found in secrets.values()] == [2] * 4
    assert {item.get("console_url") or item["label"] for item in credentials} == {
        f"https://{fleet.prod.id}.signin.aws.amazon.com/console",
        "a",
    }
    assert fleet.prod.iam.get_login_profile(UserName="ann")["LoginProfile"]["PasswordResetRequired"]

    # Neither the first sign-in nor a new PGP key is a reason to issue anything.
    fleet.prod.iam.update_login_profile(UserName="ann", Password="own", PasswordResetRequired=False)
    users[0] = prod_user("ann", curve.armoured, console=True, access_keys=["a"])
    again = fleet.client.put(users[0]).result()
    fetched = fleet.tfleet("credentials", "ann", "--json")

    assert again["resources"] == []
    assert again["credentials"] == [item for item in credentials if item["user"] == "ann"]
    for item in again["credentials"]:
        assert (item.get("encrypted_secret") or item["encrypted_password"]) in fetched.stdout
    assert fleet.prod.secrets("ann") == secrets["ann"] | {"password": "own"}
    assert_nothing_to_do(fleet, *users)
    assert_nowhere(fleet, [secret for found in secrets.values() for secret in found.values()])


def test_a_key_that_cannot_be_encrypted_to_is_rejected(fleet, keyring):
    good = keyring.curve25519("good")
    fleet.dispatcher()

    for key, cause in [
        ("not a key", ""),
        (good.base64[:100], ""),
        (good.secret, "secret"),
        (keyring.expired("expired").armoured, "expired"),
        (keyring.revoked("revoked").base64, "revoked"),
        (keyring.sign_only("signer").armoured, "encrypt"),
    ]:
        [error] = fleet.client.put(prod_user("ann", key, console=True)).rejected()["errors"]
        assert (error["path"], cause in error["message"]) == ("/spec/pgp_key", True), error
    for needs_a_key in ({"console": True}, {"access_keys": ["a"]}):
        [error] = fleet.client.put(prod_user("ann", **needs_a_key)).rejected()["errors"]
        assert "pgp_key" in error["message"]

    assert fleet.status() == {}
    assert_nowhere(fleet, good.secret.splitlines()[2:4])


@pytest.mark.slow
def test_whenever_a_worker_dies_the_secrets_that_are_delivered_are_the_ones_that_work(
    fleet, keyring
):
    key = keyring.curve25519("team").armoured
    steps = {
        # AWS has created the credential, and its ciphertext is never saved.
        "ann": ({"console": True}, "hold_after", {"action": "CreateLoginProfile"}),
        "bob": ({"access_keys": ["a"]}, "hold_after", {"action": "CreateAccessKey"}),
        # The credential is saved, and no result has been sent.
        "cat": ({"console": True}, "hold_then_drop", {"action": "DeleteObject", "key": LOCK}),
    }
    [worker] = with_short_intervals(fleet).up()
    users, secrets = [], []

    for name, (access, effect, match) in steps.items():
        users.append(prod_user(name, key, **access))
        with fleet.rule(effect, times=1, **match) as rule:
            sent = fleet.client.put(users[-1])
            rule.wait()
            worker.kill()
        secrets += fleet.prod.secrets(name).values()
        worker = fleet.worker()

        delivered = decrypted(keyring, succeeds(sent)["credentials"], name)
        assert (delivered, len(delivered)) == (fleet.prod.secrets(name), 1)
        secrets += delivered.values()

    assert done(fleet, "CreateLoginProfile") == ["ann", "ann", "cat"]
    assert_nothing_to_do(fleet, *users)
    assert_nowhere(fleet, secrets)


def test_a_key_is_rotated_with_an_overlap_and_replaced_when_it_is_retired(fleet, keyring):
    key = keyring.curve25519("bot").base64

    def with_keys(*labels):
        return prod_user("bot", key, access_keys=list(labels))

    def ids(result):
        assert decrypted(keyring, result["credentials"], "bot") == fleet.prod.secrets("bot")
        return {item["label"]: item["access_key_id"] for item in result["credentials"]}

    fleet.up()
    old = ids(applies(fleet, with_keys("old")))["old"]

    both = ids(applies(fleet, with_keys({"name": "old", "expires": from_now(days=7)}, "new")))
    assert fleet.prod.access_keys("bot") == {old: "Active", both["new"]: "Active"}

    def end_the_overlap(moment):
        fleet.client.put(with_keys({"name": "old", "expires": moment}, "new")).result()

    assert Expiry.soon(fleet.client, end_the_overlap).result()["status"] == "applied"
    assert fleet.prod.access_keys("bot") == {both["new"]: "Active"}

    applies(fleet, retired_key(both["new"]))
    replacement = ids(fleet.client.put(with_keys("new")).result())["new"]
    assert replacement != both["new"]
    assert fleet.prod.access_keys("bot") == {replacement: "Active"}
    assert_nothing_to_do(fleet, with_keys("new"))


def test_any_key_is_retired_by_its_id_deactivated_first_and_deleted_when_due(fleet):
    def key_of(name, account=fleet.prod):
        account.iam.create_user(UserName=name)
        return by_hand.access_key(account, name)

    leaked, kept, graced = key_of("leaked"), key_of("kept"), key_of("graced")
    spared, protected = by_hand.access_key(fleet.prod, "leaked"), key_of("protected", fleet.dev)
    fleet.configure(accounts={"dev": {"deletion": "deny"}})
    fleet.up()

    def retire(key, *flags, account="prod"):
        return fleet.tfleet("retire-key", key, "--account", account, "--json", *flags).result

    # IAM answers AccessDenied for an unknown key. A real denial must not be taken for that.
    with fleet.rule("deny", fleet.prod, service="iam"):
        assert retire(leaked)["status"] == "failed"
    result = retire(leaked)
    assert result["status"] == "applied"
    assert {"address": f"aws_iam_access_key.{leaked}", "action": "delete"} in result["resources"]
    writes = [call.action for call in fleet.calls(action="(Update|Delete)AccessKey")]
    assert writes == ["UpdateAccessKey", "DeleteAccessKey"]
    assert fleet.prod.access_keys("leaked") == {spared: "Active"}

    assert actions(retire(kept, "--keep")) == {f"aws_iam_access_key.{kept}": "update"}
    assert retire(graced, "--grace", "7d")["status"] == "applied"
    assert fleet.prod.access_keys("graced") == {graced: "Inactive"}
    assert retire(protected)["status"] == "unchanged", "it is no key of prod's"
    assert fleet.dev.access_keys("protected") == {protected: "Active"}
    assert verdict(retire(protected, account="dev")) == ("blocked", "deletion_denied")
    assert fleet.dev.access_keys("protected") == {protected: "Inactive"}

    def shorten_grace(moment):
        key = next(iter(fleet.prod.access_keys("graced")), None)
        key = key or by_hand.access_key(fleet.prod, "graced")
        fleet.client.put(retired_key(key, delete_at=moment)).result()

    assert list(actions(Expiry.soon(fleet.client, shorten_grace).result()).values()) == ["delete"]
    assert fleet.prod.access_keys("graced") == {}
    assert fleet.prod.access_keys("kept") == {kept: "Inactive"}
    assert_nothing_to_do(fleet, retired_key(kept, keep=True))
