"""Creates an account in the demo's emulated organization."""

import argparse
import sys

from harness.cloud import Cloud


def main(emulator: str, management: str, *arguments: str) -> None:
    parser = argparse.ArgumentParser(prog="add-account", description=__doc__)
    parser.add_argument("name")
    parser.add_argument("tags", nargs="*", metavar="TAG=VALUE", help="they become its labels")
    asked = parser.parse_args(arguments)
    pairs = (tag.partition("=") for tag in asked.tags)
    tags = [{"Key": key, "Value": value} for key, _, value in pairs]
    client = Cloud(emulator).client("organizations", management)
    created = client.create_account(AccountName=asked.name, Email="root@example.org", Tags=tags)
    print(f"Created {created['CreateAccountStatus']['AccountId']}. Watch it with: tfleet status")


if __name__ == "__main__":
    main(*sys.argv[1:])
