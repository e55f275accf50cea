"""A dispatcher gets SIGKILL, or has company."""

from faults.checks import assert_settled, done, succeeds
from faults.proxy import Proxy
from harness.resources import user


def test_an_event_that_was_taken_but_not_stored_is_taken_again(fleet, enter):
    link = enter(Proxy(fleet.redis.port))
    victim = fleet.dispatcher(redis={"url": fleet.redis.url_at(link.port)})

    link.cut()
    sent = fleet.client.put(user("ann"))
    victim.wait_for_log("cannot store the event")
    victim.kill()
    fleet.up()

    succeeds(sent)
    assert_settled(fleet, user("ann"))


def test_an_event_that_was_stored_but_whose_reply_and_job_were_lost_runs_once(fleet, enter):
    link = enter(Proxy(fleet.broker.port))
    url = fleet.broker_urls[0].replace(f":{fleet.broker.port}/", f":{link.port}/")
    victim = fleet.dispatcher(broker={"url": url})

    link.cut(requests_only=True)
    sent = fleet.client.put(user("ann"))
    victim.wait_until(lambda: fleet.status().get("prod/iam", {}).get("phase") == "queued", "a job")
    victim.kill()
    assert fleet.client.depth("tfleet.jobs") == 0
    fleet.up()

    succeeds(sent)
    assert len(fleet.logs("run started")) == 1
    assert_settled(fleet, user("ann"))


def test_a_standby_answers_the_rest_of_a_burst(fleet):
    active, standby = fleet.dispatcher(), fleet.dispatcher()
    fleet.worker()
    users = [user(f"user-{number}") for number in range(30)]

    burst = [fleet.client.put(each) for each in users[:15]]
    active.wait_for_log("event accepted")
    active.kill()
    burst += [fleet.client.put(each) for each in users[15:]]

    for sent in burst:
        succeeds(sent)
    assert standby.logs("event accepted")
    assert done(fleet, "CreateUser") == sorted(each["name"] for each in users)
    assert_settled(fleet, *users)


def test_of_two_dispatchers_one_reclaims_a_lapsed_lease(fleet):
    fleet.dispatcher()
    [victim] = fleet.up()
    with fleet.rule("hold_then_drop", action="CreateUser", times=1) as rule:
        sent = fleet.client.put(user("ann"))
        rule.wait()
        victim.kill()
    fleet.worker()

    assert succeeds(sent)["attempts"] == 2
    assert len(fleet.logs("lease lapsed")) == 1
    runs = [it for it in fleet.tfleet("history", "--json").lines if it["action"] == "run"]
    assert [run["outcome"] for run in runs] == ["lost", "applied"]
    assert fleet.tfleet("outcome", runs[0]["run_id"]).stdout.startswith("lost  prod/iam")
    assert_settled(fleet, user("ann"))


def test_of_two_dispatchers_one_expires_a_plan(fleet):
    fleet.set_deletion("approve")
    fleet.configure(retention={"plans": "1s"})
    fleet.dispatcher()
    fleet.up()
    succeeds(fleet.client.put(user("ann")))

    sent = fleet.client.delete("iam_user", "ann")

    assert sent.result(final=True)["reason"] == "plan_expired"
    statuses = sorted(result["status"] for result in sent.received("result"))
    assert statuses == ["awaiting_approval", "cancelled"]
    assert len(fleet.logs("run started")) == 3
    assert fleet.prod.users() == {"ann"}
