"""Zone files as people have them. Nothing here runs terraform."""

import json

import pytest

from harness import octodns
from harness.hosted import Hosted, rrset
from harness.paths import ROOT
from harness.resources import record, zone

ZONES = octodns.real_zones()

BIND = """\
$ORIGIN example.org.
$TTL 5m
@    IN SOA ns1 hostmaster ( 1 2h 15m 2w 1d )
     IN NS  ns1
     IN MX  10 mail
WWW  IN A   192.0.2.1 ; the site
*    IN TXT "no" ( "\\"" "\\195\\169" )
"""
OCTODNS = """\
'': {type: MX, ttl: 300, value: {preference: 10, exchange: mail.example.org.}}
'*': {type: TXT, ttl: 300, value: no\\"é}
www: {type: A, ttl: 300, values: [192.0.2.1]}
"""
OWN = zone(
    "example.org",
    record("www.example.org", "A", "192.0.2.1"),
    record("\\052", "TXT", 'no"é'),
    record("@", "MX", "10 MAIL.example.org."),
)


def saved(sandbox, name, text, encoding="utf-8"):
    path = sandbox.folder / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(text.encode(encoding))
    return path


def rendered(sandbox, *paths):
    outcome = sandbox.tfleet("render", *paths, "--account", "prod")
    assert outcome.code == 0, outcome
    return json.loads(outcome.stdout)


def test_every_format_of_one_zone_renders_the_same(sandbox):
    hosted = Hosted.create(
        sandbox.prod,
        "example.org",
        rrset("@", "MX", "10 mail.example.org."),
        rrset("*", "TXT", r'"no\"" "\303\251"'),
        rrset("www", "A", "192.0.2.1"),
    )
    files = [
        saved(sandbox, "db.example.org", BIND),
        saved(sandbox, "windows.zone", BIND.strip().replace("\n", "\r\n"), "utf-16"),
        saved(sandbox, "example.org.yaml", OCTODNS, "utf-8-sig"),
        saved(sandbox, "listing.json", json.dumps(hosted.listing(), indent=4)),
    ]
    expected = sandbox.render(OWN)

    for file in files:
        assert rendered(sandbox, file) == expected, file.name


def test_convert_writes_what_renders_the_same_and_overwrites_only_with_force(sandbox):
    source, out = saved(sandbox, "db.example.org", BIND), sandbox.folder / "out"
    convert = ["convert", source, "--account", "prod"]

    printed = sandbox.tfleet(*convert)
    written = sandbox.tfleet(*convert, "--out", out)
    refused = sandbox.tfleet(*convert, "--out", out, "--adopt")

    assert (printed.code, written.code, refused.code) == (0, 0, 2)
    assert "example.org.yaml exists" in refused.stderr
    assert (out / "example.org.yaml").read_text() == printed.stdout
    assert rendered(sandbox, out) == rendered(sandbox, source)
    assert sandbox.tfleet(*convert, "--out", out, "--adopt", "--force").code == 0
    assert "adopt: true" in (out / "example.org.yaml").read_text()


def test_convert_changes_the_meaning_of_no_kind_of_resource(sandbox):
    sandbox.configure(accounts=None)
    examples, out = ROOT / "examples", sandbox.folder / "out"

    assert sandbox.tfleet("convert", examples, "--out", out).code == 0

    before, after = (sandbox.tfleet("convert", path, "--json").stdout for path in (examples, out))
    assert sorted(after.splitlines()) == sorted(before.splitlines()) != []


@pytest.mark.skipif(not ZONES, reason="TFLEET_TEST_ZONES does not name a folder of octoDNS files")
@pytest.mark.parametrize("relative", [True, False], ids=["relative names", "full names"])
def test_real_zones_written_as_bind_files_render_as_their_yaml(sandbox, relative):
    for file in ZONES:
        saved(sandbox, f"bind/{file.stem}.zone", octodns.as_bind(file, relative))

    from_bind = record_blocks(rendered(sandbox, sandbox.folder / "bind"))
    from_yaml = record_blocks(rendered(sandbox, *ZONES))

    assert from_bind == {key: block for key, block in from_yaml.items() if "alias" not in block}
    assert from_bind


def record_blocks(stacks):
    """A host name's final dot, which `render` keeps as it was typed, is left out."""
    return {
        (stack, name): block
        | {"records": sorted(it.rstrip(".") for it in block.get("records", []))}
        for stack, document in stacks.items()
        for name, block in document["resource"].get("aws_route53_record", {}).items()
    }
