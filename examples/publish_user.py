"""Asks a fleet for an IAM user in some accounts, and prints the replies. Needs only pika.

python publish_user.py amqp://guest:guest@127.0.0.1:5672/%2f deploy-bot prod staging dev
"""

import json
import sys
import uuid
import warnings

import pika

# pika 1.5 has a successor to BlockingConnection, but this one works in every 1.x.
warnings.filterwarnings("ignore", "BlockingConnection is deprecated")


def main(url: str, name: str, *accounts: str) -> int:
    event_id = str(uuid.uuid4())
    event = {
        "specversion": "1.0",
        "id": event_id,
        "source": "publish_user.py",
        "type": "tfleet.resource.put",
        "data": {
            "kind": "iam_user",
            "name": name,
            "spec": {"access": [{"account": account} for account in accounts]},
        },
    }

    with pika.BlockingConnection(pika.URLParameters(url)) as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        # A service would use a durable queue, so that replies wait for it across a restart.
        queue = channel.queue_declare("", exclusive=True).method.queue
        properties = pika.BasicProperties(reply_to=queue, correlation_id=event_id, delivery_mode=2)
        channel.basic_publish("tfleet.events", "iam", json.dumps(event), properties, mandatory=True)

        # Replies come in any order and may repeat. `accepted` says which results to wait for.
        expected: set[str] | None = None
        statuses: dict[str, str] = {}
        for _, properties, body in channel.consume(queue, auto_ack=True, inactivity_timeout=300):
            if body is None:
                sys.exit("no reply for five minutes: is the fleet running?")
            if properties.correlation_id != event_id:
                continue
            reply = json.loads(body)
            data = reply["data"]
            match reply["type"]:
                case "tfleet.rejected":
                    print("rejected", *(f"{e['path']}: {e['message']}" for e in data["errors"]))
                    return 2
                case "tfleet.accepted":
                    expected = {stack["account"] for stack in data["stacks"]}
                    print("accepted", *sorted(expected))
                case "tfleet.result":
                    statuses[data["account"]] = data["status"]
                    print(data["account"], data["status"], data["message"])
            if expected is not None and expected <= statuses.keys():
                break

    return 0 if set(statuses.values()) <= {"applied", "unchanged"} else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 3 else __doc__)
