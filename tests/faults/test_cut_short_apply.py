"""An apply of a module or a cluster is cut short, and nothing that it made is made again."""

import psutil
import pytest

from faults.proxy import Proxy
from harness.modules import allow_modules, cluster, module, running, vpcs
from harness.network import Vpc
from harness.results import assert_nothing_to_do
from harness.waiting import wait_until


def ids_in_state(fleet, stack, type):
    resources = [it for it in fleet.state(fleet.prod, stack)["resources"] if it["type"] == type]
    return {it["attributes"]["id"] for resource in resources for it in resource["instances"]}


@pytest.mark.parametrize("fault", ["killed", "cut off from Redis"])
def test_what_the_provider_had_reported_is_taken_up_by_the_next_run(fleet, enter, fault):
    allow_modules(fleet)
    reached, go = fleet.outside / "reached", fleet.outside / "go"
    stall = running(f"touch {reached}; until [ -e {go} ]; do sleep 0.1; done")
    stall = stall.replace("provisioner", "depends_on = [aws_vpc.two]\n provisioner")
    network = module("a", stall + vpcs("one", "two"))
    link = enter(Proxy(fleet.redis.port))
    fleet.dispatcher()
    first = fleet.worker(redis={"url": fleet.redis.url_at(link.port)})
    sent = fleet.client.put(network)
    wait_until(reached.exists, "the provisioner")

    if fault == "killed":
        first.kill()
    else:
        link.cut()
        first.wait_for_log("lease lost")
    go.touch()
    fleet.worker()

    assert sent.result()["status"] == "applied"
    assert sorted(fleet.prod.vpcs().values()) == ["one", "two"]
    assert ids_in_state(fleet, "module/a", "aws_vpc") == fleet.prod.vpcs().keys()
    assert_nothing_to_do(fleet, network)


@pytest.mark.slow
def test_a_creation_whose_answer_was_never_seen_is_named_and_waits_for_a_person(fleet):
    allow_modules(fleet)
    network = module("a", vpcs("one", "two"))
    [first] = fleet.up()
    with fleet.rule("hold_after", action="CreateVpc", skip=1, times=1) as rule:
        sent = fleet.client.put(network)
        rule.wait()
        dead_run = first.wait_for_log("applying")["run"]
        first.kill()
    fleet.worker()

    held = sent.result()

    assert (held["status"], held["reason"]) == ("awaiting_approval", "may_exist")
    assert f"run {dead_run} asked for aws_vpc.two" in held["message"]
    made = {name: id for id, name in fleet.prod.vpcs().items()}
    assert ids_in_state(fleet, "module/a", "aws_vpc") == {made["one"]}
    assert fleet.client.put(network).result()["reason"] == "may_exist"
    assert len(fleet.prod.vpcs()) == 2

    fleet.prod.ec2.delete_vpc(VpcId=made["two"])
    fleet.client.ask("plan.approve", plan_id=held["plan_id"])
    assert sent.result(final=True)["status"] == "applied"
    assert ids_in_state(fleet, "module/a", "aws_vpc") == fleet.prod.vpcs().keys()
    assert sorted(fleet.prod.vpcs().values()) == ["one", "two"]


@pytest.mark.slow
def test_a_cluster_s_machines_are_found_by_their_tags(fleet):
    subnets = list(Vpc.create(fleet.prod, "10.1.0.0/16").subnets())
    edge = cluster("edge", cloud="aws", image="ami-03cf127a", nodes={"count": 3}, subnets=subnets)
    [first] = fleet.up()
    with fleet.rule("hold_after", action="RunInstances"):
        sent = fleet.client.put(edge)
        wait_until(lambda: len(fleet.prod.machines()) == 3, "the machines")
        first.kill()
    fleet.worker()

    assert sent.result()["status"] == "applied"
    assert len(fleet.prod.machines()) == 3
    assert ids_in_state(fleet, "cluster/edge", "aws_instance") == fleet.prod.machines().keys()
    assert_nothing_to_do(fleet, edge)


def test_a_finished_provisioner_is_not_run_again_and_an_unfinished_one_taints_its_object(fleet):
    allow_modules(fleet)
    fleet.set_deletion("approve")
    notes, reached = fleet.outside / "notes", fleet.outside / "reached"
    unfinished = f"""resource "random_pet" "slow" {{
      depends_on = [terraform_data.script]
      provisioner "local-exec" {{ command = "touch {reached}; sleep 1000" }}
    }}"""
    [first] = fleet.up()
    sent = fleet.client.put(module("a", running(f"echo ran >> {notes}") + unfinished))
    wait_until(reached.exists, "the second provisioner")
    run = first.wait_for_log("applying")["run"]
    wait_until(
        lambda: "tainted" in str(fleet.stored(fleet.prod, "module/a", f".creations/{run}.json")),
        "the record of the object",
    )

    first.kill()
    fleet.worker()

    held = sent.result()
    assert (held["reason"], held["held"]) == (
        "deletion_needs_approval",
        [{"address": "random_pet.slow", "action": "replace"}],
    )
    assert len(ids_in_state(fleet, "module/a", "terraform_data")) == 1
    assert notes.read_text() == "ran\n"


@pytest.mark.parametrize("answer", ["approval", "import"])
def test_an_approval_in_advance_does_not_pass_a_doubt_that_nobody_has_seen(sandbox, answer):
    allow_modules(sandbox)
    network = module("a", vpcs("one"))
    with sandbox.rule("hold_after", action="CreateVpc", times=1) as rule:
        first = sandbox.start("run", sandbox.write(network), "--approve")
        rule.wait()
        first.kill()

    assert sandbox.run(network, flags=["--approve"]).result["reason"] == "may_exist"

    [vpc] = sandbox.prod.vpcs()
    if answer == "import":
        importing = f'{vpcs("one")}\nimport {{\n to = aws_vpc.one\n id = "{vpc}"\n}}'
        settled = sandbox.run(module("a", importing))
    else:
        sandbox.prod.ec2.delete_vpc(VpcId=vpc)
        settled = sandbox.run(network, flags=["--approve"])
    assert (settled.result["status"], len(sandbox.prod.vpcs())) == ("applied", 1)


def test_a_provider_that_dies_with_no_proxy_leaves_its_creation_in_doubt(fleet):
    allow_modules(fleet)
    fleet.configure(terraform={"provider_gate": False})
    [worker] = fleet.up()

    with fleet.rule("hold_after", action="CreateVpc", times=1) as rule:
        sent = fleet.client.put(module("a", vpcs("one")))
        rule.wait()
        for child in psutil.Process(worker.pid).children(recursive=True):
            if "terraform-provider-aws" in child.cmdline()[0]:
                child.kill()
    sent.result()

    assert fleet.client.put(module("a", vpcs("one"))).result()["reason"] == "may_exist"
    assert len(fleet.prod.vpcs()) == 1


def test_a_finished_provisioner_does_not_run_again_for_its_trigger(fleet):
    allow_modules(fleet)
    notes, go = fleet.outside / "notes", fleet.outside / "go"
    arguments = 'triggers_replace = ["v1", {a = 1}]\n input = "x"\n provisioner'
    code = running(f"echo ran >> {notes}").replace("provisioner", arguments)
    code += f"""resource "terraform_data" "slow" {{
      depends_on = [terraform_data.script]
      provisioner "local-exec" {{ command = "until [ -e {go} ]; do sleep 0.1; done" }}
    }}"""
    [first] = fleet.up()
    sent = fleet.client.put(module("a", code))
    record = f".creations/{first.wait_for_log('applying')['run']}.json"
    wait_until(lambda: "script" in str(fleet.stored(fleet.prod, "module/a", record)), "the record")

    first.kill()
    go.touch()
    fleet.worker()

    assert (sent.result()["status"], notes.read_text()) == ("applied", "ran\n")
