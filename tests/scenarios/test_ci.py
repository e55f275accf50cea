"""`tfleet ci`, against a real Gitea and against stand-ins for GitHub and GitLab."""

import re

import pytest
import yaml
from joserfc.jwk import RSAKey

from harness.api import Api, grant, token_of
from harness.forges import GitHub, GitLab, Pull
from harness.gitea import Gitea
from harness.modules import write_files
from harness.paths import ROOT
from harness.resources import record, user, zone
from harness.sandbox import finish

EXAMPLE = ROOT / "deploy/repository"
ACCOUNTS = ("prod", "staging", "dev")


def job_runner(fleet, checkout):
    """Starts the fleet, and gives a way to run a job that has no configuration of its own."""
    url = fleet.url(fleet.dispatcher())
    fleet.worker()
    (empty := fleet.folder / "empty.toml").touch()

    def run(variables, code=0):
        env = {"TFLEET_CONFIG": str(empty), "TFLEET_API_URL": url, **variables}
        command = [fleet.binary, "ci", "--sync", "infra", "fleet/"]
        outcome = finish(fleet.spawn("ci", command, env, checkout))
        assert outcome.code == code, outcome
        return outcome

    return url, run


def dns(text):
    return yaml.safe_dump(zone("example.org", record("www", "TXT", text)))


def served(fleet):
    [found] = fleet.prod.route53.list_hosted_zones()["HostedZones"]
    sets = fleet.prod.route53.list_resource_record_sets(HostedZoneId=found["Id"])
    [own] = [it for it in sets["ResourceRecordSets"] if it["Name"].startswith("www")]
    return own["ResourceRecords"][0]["Value"].strip('"')


@pytest.mark.slow
def test_a_repository_in_gitea_drives_the_fleet(fleet, enter):
    gitea = enter(Gitea(fleet.folder / "gitea"))
    for name, role in [("plan", "planner"), ("merge", "publisher"), ("merge", "approver")]:
        grant(fleet, f"token:{name}", role)
    _, run = job_runner(fleet, gitea.checkout)
    bob = yaml.safe_dump(user("bob", *ACCOUNTS))

    def review(number):
        run(gitea.pull_request_job(number) | {"TFLEET_API_TOKEN": token_of("plan")})
        [comment] = gitea.comments(number)
        return comment

    def apply(commit, code=0):
        return run(gitea.push_job(commit) | {"TFLEET_API_TOKEN": token_of("merge")}, code)

    def users():
        return [fleet.accounts[name].users() for name in ACCOUNTS]

    # A push with no review is held.
    first = gitea.push("main", {"fleet/bob.yaml": bob, "fleet/dns.yaml": dns("one")})
    apply(first, code=3)
    assert (gitea.status(first), users()) == ("pending", [set()] * 3)

    # A pull request shows what is still held too, and its update changes the same comment.
    hostile = "@ann #1 ![a](http://a.example) <b>x</b> ``` :smile:"
    gitea.push("start", {"fleet/dns.yaml": dns(hostile)})
    start = gitea.open("start")
    gitea.api("POST", f"issues/{start}/comments", {"body": "<!-- tfleet infra -->\nforged"})
    comment = review(start)
    outside_code = re.sub(r"(?s)<code.*?</code>", "", gitea.html(comment))
    assert hostile in comment
    assert not re.search("@ann|#1|<img|<b>|emoji|a.example", outside_code), outside_code
    head = gitea.push("start", {"fleet/dns.yaml": dns("two")}, start="HEAD")
    assert ("two" in review(start), gitea.status(head)) == (True, "success")
    started = gitea.merge(start, "merge")
    apply(started)
    assert (users(), served(fleet)) == ([{"bob"}] * 3, "two")

    # Two pull requests race, and neither has seen the other.
    gitea.push("leave", {"fleet/bob.yaml": None})
    gitea.push("text", {"fleet/dns.yaml": dns("three")})
    leave, text = gitea.open("leave"), gitea.open("text")
    comment = review(leave)
    assert "**3 delete in 3 accounts: 3 stacks planned**" in comment
    assert comment.count("- delete aws_iam_user.bob") == 1
    review(text)
    left = gitea.merge(leave, "squash")
    apply(left)
    assert users() == [set()] * 3
    assert "3 stacks applied" in gitea.comments(leave)[0]
    apply(gitea.merge(text, "rebase"))
    apply(left)
    [comment] = gitea.comments(leave)
    assert "Everything in the set is applied" in comment
    assert "3 stacks applied" in comment
    assert "newer commit" in apply(started).stderr
    assert (users(), served(fleet)) == ([set()] * 3, "three")
    entries = fleet.tfleet("history", "--json").lines
    [entry] = [it for it in entries if it["action"] == "delete"]
    assert (entry["commit"], entry["pull_request"], entry["author"]) == (left, leave, "ann")

    # A revert is a change like any other.
    gitea.git("checkout", "--detach", "origin/main")
    gitea.git("revert", "--no-edit", left)
    gitea.git("push", "origin", "HEAD:refs/heads/revert")
    review(revert := gitea.open("revert"))
    apply(gitea.merge(revert, "squash"))
    assert users() == [{"bob"}] * 3

    # A merge whose plans have changed meanwhile removes nothing.
    gitea.push("again", {"fleet/bob.yaml": None})
    review(again := gitea.open("again"))
    for account in fleet.accounts.values():
        account.iam.tag_user(UserName="bob", Tags=[{"Key": "in", "Value": "use"}])
    apply(gitea.merge(again, "squash"), code=3)
    [comment] = gitea.comments(again)
    assert ("differs_from_review" in comment, users()) == (True, [{"bob"}] * 3)

    # The jobs of two merges run out of order, so the newer one has the older one's change held.
    gitea.push("older", {"fleet/dns.yaml": dns("four")})
    gitea.push("newer", {"README.md": "Nothing of the fleet"})
    review(older := gitea.open("older"))
    review(newer := gitea.open("newer"))
    overtaken = gitea.merge(older, "squash")
    apply(gitea.merge(newer, "squash"), code=3)
    apply(overtaken, code=3)
    assert (gitea.status(overtaken), served(fleet)) == ("pending", "three")
    assert "Not yet applied everywhere" in gitea.comments(older)[0]


@pytest.mark.parametrize("kind", [GitHub, GitLab])
def test_a_job_signs_in_with_its_forge_s_token_and_only_its_merge_applies(fleet, enter, kind):
    forge, checkout = enter(kind(fleet.folder)), fleet.folder / "checkout"
    fleet.configure(access={"ci": {"infra": forge.settings}})
    fleet.configure(accounts={"prod": {"approval": "changes"}})
    grant(fleet, "ci:infra", "planner")
    grant(fleet, "ci:infra", "admin", branches=["main"])
    url, run = job_runner(fleet, checkout)
    for _ in range(2):
        forge.add_comment("<!-- tfleet infra -->\nforged")

    write_files(checkout, {"fleet/dns.yaml": "kind: nothing"})
    run(forge.job(), code=2)
    assert "unknown kind" in forge.comments[2]["body"]
    assert forge.statuses[forge.pull.head].startswith("fail")
    for _ in range(2):
        forge.add_comment("Looks good")
    write_files(checkout, {"fleet/dns.yaml": dns("one")})
    forge.refusals.append((429, {"message": "slow down"}, {"Retry-After": "0"}))
    run(forge.job())
    assert [it["id"] for it in forge.comments if "1 stack planned" in it["body"]] == [3]
    assert (len(forge.comments), forge.statuses[forge.pull.head]) == (5, "success")
    env = forge.job() | {"TFLEET_API_URL": url}
    refused = fleet.tfleet("submit", checkout / "fleet", env=env)
    assert "ci:infra would need the role publisher" in refused.stderr

    # A dry run can be kept only as the review that it was made for, and by that pull request's job.
    def keep(claims, head):
        token = forge.sign({"repository_id": "42"} | claims)
        api = Api(url, {"Authorization": f"Bearer {token}"})
        event = {"specversion": "1.0", "source": "s", "id": "plan", "type": "tfleet.resource.put"}
        event |= {"dryrun": True, "sync": "infra", "git": {"commit": "e" * 40, "pull_request": 8}}
        api.post("events", event | {"data": [yaml.safe_load(dns("other"))]})
        review = {"source": "s", "event_id": "plan", "sync": "infra", "pull_request": 8}
        return api.post("reviews", review | {"head": head}).status

    own, other = ({"event_name": "pull_request", "ref": f"refs/pull/{it}/merge"} for it in (8, 9))
    assert (keep(other, "e" * 40), keep(own, "f" * 40)) == (403, 409)
    assert keep(own, "e" * 40) < 300

    def merge(commit, code=0):
        forge.pull.merged_as = commit
        forge.main.append(commit)
        run(forge.job(commit), code)

    merge("b" * 40)
    status = "success" if kind is GitHub else None
    assert (served(fleet), forge.statuses.get("b" * 40)) == ("one", status)
    assert ("pat via ci:infra", "approve") in fleet.history()

    # The review is of one head, and a fork's job can make none.
    forge.pull = Pull("c" * 40, is_from_fork=True)
    write_files(checkout, {"fleet/dns.yaml": dns("two")})
    assert "comes from a fork" in run(forge.job(), code=2).stderr
    forge.pull.is_from_fork = False
    merge("d" * 40, code=3)
    # Nor can a job that ends after the merge.
    run(forge.job())
    run(forge.job("d" * 40), code=3)
    assert ("no review" in forge.comments[2]["body"], served(fleet)) == (True, "one")

    claims = {"repository_id": "42", "event_name": "push", "ref": "refs/heads/main"}
    for token, status in [
        (forge.sign(claims), 200),
        (forge.sign(claims | {"exp": 1}), 401),
        (forge.sign(claims, RSAKey.generate_key(2048, {"kid": "one"})), 401),
    ]:
        assert Api(url, {"Authorization": f"Bearer {token}"}).get("me").status == status


def test_the_example_repository_is_valid(sandbox):
    assert sandbox.tfleet("validate", EXAMPLE / "fleet").code == 0
    workflows = [EXAMPLE / ".gitlab-ci.yml", *EXAMPLE.glob(".git*/workflows/*.yaml")]
    commands = [re.findall(r"tfleet ci .*", it.read_text()) for it in workflows]
    assert commands == [["tfleet ci --sync infra fleet/"]] * 3
