"""`validate` and `render` work offline, and the same resources always give the same addresses."""

from harness.resources import record, user, zone


def test_validating_and_rendering_need_neither_terraform_nor_aws(sandbox):
    sandbox.configure(terraform={"binary": "no-such-tofu"})
    resources = [user("ann", "prod", "dev"), zone("example.org", account="staging")]

    assert sandbox.tfleet("validate", sandbox.write(*resources)).code == 0
    assert set(sandbox.render(*resources)) == {"prod/iam", "dev/iam", "staging/route53/example.org"}
    assert sandbox.calls() == []


def test_order_letter_case_and_final_dots_make_no_difference(sandbox):
    plain = zone("example.org", record("a", "A", "192.0.2.1"), record("b", "A", "192.0.2.2"))
    varied = zone(
        "Example.ORG.", record("B.example.org.", "A", "192.0.2.2"), record("A", "A", "192.0.2.1")
    )

    assert sandbox.render(varied) == sandbox.render(plain)


def test_similar_names_never_share_an_address(sandbox):
    labels = ["a.b", "a-b", "a_b", "a__b", "*.b", "star.b", "@", "apex", "1", "_1"]
    names = ["a.b", "a-b", "a_b", "a__b", "a@b", "a+b", "1", "_1"]
    records = [record(label, "TXT", "text") for label in labels]

    rendered = sandbox.render(zone("example.org", *records), *map(user, names))

    in_zone = rendered["prod/route53/example.org"]["resource"]["aws_route53_record"]
    assert len(in_zone) == len(labels)
    assert len(rendered["prod/iam"]["resource"]["aws_iam_user"]) == len(names)
