"""A cluster's machines are made once, and Ansible reads its inventory."""

import json
import socket
from collections import Counter

import pytest
import yaml

from harness.modules import allow_modules, cluster
from harness.net import free_port
from harness.network import Vpc
from harness.paths import BIN, PROVIDER_MIRROR, ROOT
from harness.results import actions
from harness.sandbox import finish
from harness.specs import with_spec
from harness.sshd import start_sshd
from harness.stand_in import Answer, stand_in

FIREWALL = [{"from": ["10.0.0.0/8", "2001:db8::/32"], "ports": [22, "30000-32767/udp"]}]


def inventory(sandbox, name):
    """The groups and each host's variables, as Ansible reads them."""
    path = sandbox.folder / "inventory.ini"
    printed = sandbox.tfleet("inventory", name)
    assert printed.code == 0, printed
    path.write_text(printed.stdout)
    env = {"ANSIBLE_INVENTORY_UNPARSED_FAILED": "true"}
    read = finish(sandbox.spawn("ansible", [BIN / "ansible-inventory", "-i", path, "--list"], env))
    assert (read.code, "[WARNING]" in read.stderr) == (0, False), read
    groups = json.loads(read.stdout)
    hosts = groups.pop("_meta")["hostvars"]
    return {name: it.get("hosts") or it["children"] for name, it in groups.items()}, hosts


@pytest.mark.slow
def test_the_example_grows_from_three_to_five_nodes_with_only_creations(sandbox):
    allow_modules(sandbox, str(ROOT / "examples/modules"))
    [edge] = yaml.safe_load_all((ROOT / "examples/cluster.yaml").read_text())
    *_, network, _ = yaml.safe_load_all((ROOT / "examples/chain.yaml").read_text())
    network["spec"]["source"] = str(ROOT / "examples/modules/network")
    edge["spec"] |= {"user_data": "#!/bin/sh\necho ${HOME}\n", "addresses": "floating"}
    edge["spec"]["nodes"] |= {"volumes": [5]}
    assert set(sandbox.run(edge, network).statuses.values()) == {"applied"}
    groups_before, hosts_before = inventory(sandbox, "edge")

    edge["spec"]["nodes"]["count"] = 5
    grown = sandbox.run(edge).result

    kinds = [
        "aws_instance.node-{}",
        "aws_eip.node-{}",
        "aws_ebs_volume.node-{}-volume-1",
        "aws_volume_attachment.node-{}-volume-1",
    ]
    assert actions(grown) == {kind.format(number): "create" for kind in kinds for number in (4, 5)}
    assert sandbox.run(edge).result["status"] == "unchanged"
    restarted = sandbox.run(with_spec(edge, user_data="#!/bin/sh\n")).result
    assert (restarted["status"], len(restarted["held"])) == ("awaiting_approval", 5)
    assert "aws_instance.node-1 is interrupted, to change its user_data" in restarted["diff"]
    groups, hosts = inventory(sandbox, "edge")
    names = [f"edge-node-{number}" for number in range(1, 6)]
    assert (groups["kube_node"], groups["etcd"], groups["kube_control_plane"]) == (
        names,
        names[:3],
        names[:2],
    )
    assert groups | {"kube_node": names[:3]} == groups_before
    assert hosts.items() >= hosts_before.items()

    ec2 = sandbox.cloud.client("ec2", sandbox.dev.id, "eu-west-2")
    machines = [it for made in ec2.describe_instances()["Reservations"] for it in made["Instances"]]
    assert sorted(Counter(it["SubnetId"] for it in machines).values()) == [2, 3]
    assert {(it["ansible_host"], it["ip"], it["ansible_user"]) for it in hosts.values()} == {
        (it["PublicIpAddress"], it["PrivateIpAddress"], "ubuntu") for it in machines
    }
    [group] = ec2.describe_security_groups(
        Filters=[{"Name": "group-name", "Values": ["edge-cluster"]}]
    )["SecurityGroups"]
    opened = {
        (it["CidrIp"], rule["FromPort"])
        for rule in group["IpPermissions"]
        for it in rule["IpRanges"]
    }
    assert opened == {("10.0.0.0/8", 22), ("10.0.0.0/8", 6443)}


@pytest.mark.slow
def test_a_machine_with_a_mounted_volume_is_changed_and_deleted(sandbox):
    subnets = list(Vpc.create(sandbox.prod, "10.1.0.0/16").subnets())
    # The provider asks the image for the name of its root device.
    image = sandbox.prod.ec2.register_image(Name="own", RootDeviceName="/dev/sda1")["ImageId"]
    common = {"cloud": "aws", "image": image, "subnets": subnets, "addresses": "floating"}
    first = cluster(
        "a", nodes={"count": 1, "volumes": [5], "root_volume": 20}, tags={"a": "b"}, **common
    )
    second = cluster(
        "a", nodes={"count": 1, "volumes": [6], "root_volume": 20, "size": "t3.xlarge"}, **common
    )
    sandbox.set_deletion("allow")
    for version in (first, second):
        result = sandbox.run(version).result
        assert result["status"] == "applied", result["message"]

    deleted = sandbox.tfleet("delete", "cluster", "a", "--account", "prod", "--local", "--json")

    assert (deleted.result["status"], sandbox.prod.machines()) == ("applied", {})


@pytest.mark.slow
def test_private_and_public_machines_are_left_alone_by_a_second_run(sandbox):
    subnets = list(Vpc.create(sandbox.prod, "10.1.0.0/16").subnets())
    common = {"cloud": "aws", "image": "ami-03cf127a", "nodes": {"count": 1}, "subnets": subnets}
    both = [cluster(it, addresses=it, **common) for it in ("private", "public")]
    assert set(sandbox.run(*both).statuses.values()) == {"applied"}

    assert set(sandbox.run(*both).statuses.values()) == {"unchanged"}
    [private], [public] = (inventory(sandbox, it)[1].values() for it in ("private", "public"))
    assert private["ansible_host"] == private["ip"]
    assert public["ansible_host"] not in ("", public["ip"])

    sandbox.prod.ec2.stop_instances(InstanceIds=list(sandbox.prod.machines()))
    assert sandbox.run(both[1]).result["resources"] == []
    opened = sandbox.run(with_spec(both[0], addresses="public")).result
    assert actions(opened) == {"aws_instance.node-1": "replace"}


def test_bare_metal_keeps_its_roles_and_its_text_when_hosts_are_added(sandbox):
    notes = {"motd": 'it\'s "#1"; ${x} %{y}', "version": "1.10", "empty": "", "word": "None"}
    first = (
        "N1[ansible_host=192.0.2.11, rack=7," + ",".join(f"{k}={v}" for k, v in notes.items()) + "]"
    )
    hosts = [first, "n2[ansible_host=192.0.2.12]"]
    assert sandbox.run(cluster("edge", cloud="metal", nodes={"hosts": hosts})).code == 0

    grown = sandbox.run(
        cluster("edge", cloud="Metal", nodes={"hosts": ["n0", *hosts, "n3"]})
    ).result

    groups, variables = inventory(sandbox, "edge")
    assert grown["outputs"]["inventory"] == (sandbox.folder / "inventory.ini").read_text()
    assert (groups["kube_control_plane"], groups["etcd"]) == (["n1", "n2"], ["n1"])
    assert groups["kube_node"] == ["n0", "n1", "n2", "n3"]
    assert groups["k8s_cluster"] == ["kube_control_plane", "kube_node"]
    assert variables["n1"] == {"ansible_host": "192.0.2.11", "rack": 7, **notes}


def test_the_wait_for_ssh_names_the_hosts_that_did_not_answer(sandbox, enter):
    mute = enter(socket.create_server(("127.0.0.1", 0)))
    ports = {"up": start_sshd(sandbox).port, "late": free_port(), "mute": mute.getsockname()[1]}
    hosts = [f"{name}[ansible_host=127.0.0.1,ansible_port={port}]" for name, port in ports.items()]

    failed = sandbox.run(
        cluster("edge", cloud="metal", nodes={"hosts": hosts}, ssh={"wait": "3s"})
    ).result

    assert (failed["status"], failed["reason"]) == ("failed", "step_failed")
    assert failed["message"].endswith(
        f"from late (127.0.0.1:{ports['late']}), mute (127.0.0.1:{ports['mute']})"
    )
    assert "[kube_node]" in failed["outputs"]["inventory"]

    patient = cluster("edge", cloud="metal", nodes={"hosts": hosts[:2]}, ssh={"wait": "5m"})
    waiting = sandbox.start("run", sandbox.write(patient), "--json", env={"TFLEET_LOG": "info"})
    waiting.wait_for_log("applying")
    start_sshd(sandbox, ports["late"])
    assert finish(waiting).result["status"] == "applied"


def planned(sandbox, resource, **overrides):
    """The real provider's plan, as the policy is given it: each object's values by address."""
    policy = {"command": ["sh", "-c", "cat > plan.json"]}
    result = sandbox.run(resource, flags=["--dry-run"], policy=policy, **overrides).result
    assert result["status"] == "planned", result["message"]
    changes = json.loads((sandbox.folder / "plan.json").read_text())["resource_changes"]
    return {it["address"]: it["change"]["after"] for it in changes}


def test_gce_is_planned_by_its_real_provider(sandbox, enter):
    google = enter(stand_in(lambda _: Answer({})))
    # Whatever the provider would ask of Google, or of a metadata server, comes to the stand-in.
    endpoints = {
        "GCE_METADATA_HOST": google.host,
        "GOOGLE_COMPUTE_CUSTOM_ENDPOINT": f"{google.url}/v1/",
    }
    edge = cluster(
        "edge",
        cloud="gce",
        project="lab",
        zones=["europe-west2-a", "europe-west2-b"],
        image="debian-cloud/debian-12",
        control_plane={
            "count": 1,
            "root_volume": 50,
            "identity": "nodes@lab.iam.gserviceaccount.com",
        },
        nodes={"count": 5, "size": "n2-standard-8", "volumes": [100]},
        etcd={"count": 3},
        addresses="floating",
        key="ssh-ed25519 AAAA",
        ssh={"user": "admin"},
        tags={"team": "platform"},
        firewall=FIREWALL,
        environment={"GOOGLE_OAUTH_ACCESS_TOKEN": "token"},
    )
    redirected = with_spec(edge, environment=edge["spec"]["environment"] | endpoints)
    assert (
        sandbox.run(redirected, flags=["--dry-run"]).result["reason"] == "environment_not_allowed"
    )
    sandbox.configure(modules={"cluster_environment": endpoints})

    plan = planned(sandbox, edge, env={"HTTPS_PROXY": google.url})

    nodes = [plan[f"google_compute_instance.node-{number}"] for number in range(1, 6)]
    assert [it["zone"][-1] for it in nodes] == list("ababa")
    assert (nodes[4]["name"], nodes[4]["machine_type"]) == ("edge-node-5", "n2-standard-8")
    assert Counter(it.split(".")[0].removeprefix("google_compute_") for it in plan) == {
        "instance": 9,
        "address": 9,
        "disk": 5,
        "firewall": 5,
    }
    rules = [it for address, it in plan.items() if "firewall" in address]
    assert {(it["source_ranges"] or it["source_tags"])[0] for it in rules} == {
        "10.0.0.0/8",
        "2001:db8::/32",
        "edge-cluster",
    }


def test_openstack_is_planned_by_its_real_provider(sandbox, enter):
    def answer(asked):
        if asked.path == "/v3/auth/tokens":
            endpoints = [{"interface": "public", "region": "one", "url": server.url}]
            catalog = [
                {"type": it, "endpoints": endpoints} for it in ("network", "image", "compute")
            ]
            token = {"expires_at": "2100-01-01T00:00:00.000000Z", "catalog": catalog}
            return Answer({"token": token}, 201, {"X-Subject-Token": "token"})
        found = {"id": "found", "name": "found"}
        if asked.path.endswith("/networks/found"):
            return Answer({"network": found})
        return Answer({"images" if "/images" in asked.path else "networks": [found]})

    server = enter(stand_in(answer))
    # The provider's package lays it out under the namespace that it had before it moved.
    mirror = sandbox.folder / "mirror/registry.terraform.io"
    for namespace, name in (("hashicorp", "aws"), ("terraform-provider-openstack", "openstack")):
        (mirror / namespace).mkdir(parents=True)
        (mirror / namespace / name).symlink_to(
            PROVIDER_MIRROR / "registry.terraform.io/hashicorp" / name
        )
    sandbox.configure(modules={"cluster_environment": {"OS_AUTH_URL": f"{server.url}/v3"}})
    login = {
        "REGION_NAME": "one",
        "USERNAME": "u",
        "PASSWORD": "p",
        "PROJECT_NAME": "lab",
        "DOMAIN_NAME": "d",
    }
    edge = cluster(
        "edge",
        cloud="openstack",
        network="private",
        image="debian-12",
        zones=["a", "b"],
        control_plane={"count": 1, "size": "m1.medium", "root_volume": 40},
        nodes={"count": 5, "size": "m1.large", "volumes": [100]},
        addresses="floating",
        floating_pool="public",
        firewall=FIREWALL,
        environment={f"OS_{name}": value for name, value in login.items()},
    )

    plan = planned(sandbox, edge, terraform={"provider_mirror": str(mirror.parent)})

    nodes = [plan[f"openstack_compute_instance_v2.node-{number}"] for number in range(1, 6)]
    assert [it["availability_zone"] for it in nodes] == list("ababa")
    assert (nodes[0]["image_id"], nodes[0]["metadata"]["k8s-role"]) == ("found", "node")
    assert plan["openstack_compute_instance_v2.control-1"]["block_device"][0]["volume_size"] == 40
    assert (
        plan["openstack_networking_port_v2.node-5"]["allowed_address_pairs"][0]["ip_address"]
        == "10.233.0.0/16"
    )
    rules = [it for address, it in plan.items() if "secgroup_rule" in address]
    assert Counter(it.get("remote_ip_prefix") for it in rules) == {
        "10.0.0.0/8": 2,
        "2001:db8::/32": 2,
        None: 1,
    }
    assert sum("floatingip" in address for address in plan) == 6
