"""What people add to an IAM user outside tfleet. Each one makes IAM refuse to delete it."""

import json
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding

from harness.account import Account
from harness.specs import DOCUMENT


def password(account: Account, user: str) -> None:
    account.iam.create_login_profile(UserName=user, Password="set-by-hand")


def access_key(account: Account, user: str) -> str:
    return str(account.iam.create_access_key(UserName=user)["AccessKey"]["AccessKeyId"])


def mfa_device(account: Account, user: str) -> None:
    device = account.iam.create_virtual_mfa_device(VirtualMFADeviceName=user)["VirtualMFADevice"]
    account.iam.enable_mfa_device(
        UserName=user,
        SerialNumber=device["SerialNumber"],
        AuthenticationCode1="111111",
        AuthenticationCode2="222222",
    )


def ssh_key(account: Account, user: str) -> None:
    account.iam.upload_ssh_public_key(UserName=user, SSHPublicKeyBody="ssh-rsa AAAA")


def certificate(account: Account, user: str) -> None:
    key, now = Ed25519PrivateKey.generate(), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string(f"CN={user}")
    unsigned = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + timedelta(1))
    body = unsigned.sign(key, None).public_bytes(Encoding.PEM).decode()
    account.iam.upload_signing_certificate(UserName=user, CertificateBody=body)


def service_credential(account: Account, user: str) -> None:
    service = "codecommit.amazonaws.com"
    account.iam.create_service_specific_credential(UserName=user, ServiceName=service)


def inline_policy(account: Account, user: str) -> None:
    document = json.dumps(DOCUMENT)
    account.iam.put_user_policy(UserName=user, PolicyName="by-hand", PolicyDocument=document)


def managed_policy(account: Account, user: str) -> None:
    account.iam.attach_user_policy(UserName=user, PolicyArn=account.managed_policy("SecurityAudit"))


def membership(account: Account, user: str) -> None:
    account.iam.create_group(GroupName=f"friends-of-{user}")
    account.iam.add_user_to_group(GroupName=f"friends-of-{user}", UserName=user)


EVERYTHING: list[Callable[[Account, str], object]] = [
    password,
    access_key,
    mfa_device,
    ssh_key,
    certificate,
    service_credential,
    inline_policy,
    managed_policy,
    membership,
]
