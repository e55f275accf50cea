"""tfleet accepts each example in the manual. A code block in an unknown language fails."""

import json
import re
import shlex
import subprocess
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import jsonschema
import pytest
import tomli_w
import yaml

from deployment.tools import render, run
from harness.paths import ROOT, tfleet_binary
from harness.pgp import Keyring
from harness.resources import user
from harness.sandbox import merged

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
FENCED = re.compile(r"^( *)```(.*)\n((?s:.*?))^\1```$", re.MULTILINE)
ANY_ID = "0" * 32
PLACEHOLDERS = {
    "PLAN_ID": ANY_ID,
    "CHANGE_ID": ANY_ID,
    "GROUP_ID": ANY_ID,
    "RUN_ID": ANY_ID,
    "ROLLOUT_ID": ANY_ID,
    "ACCOUNT": "prod",
    "ACCOUNT/STACK": "prod/iam",
}
# For these programs, only the shell syntax and the paths into this repository are checked.
OTHER_PROGRAMS = {
    *("aws", "cargo", "cd", "cp", "curl", "docker", "export", "git", "helm", "install", "kubectl"),
    *("mkdir", "python", "rabbitmqctl", "sed", "systemctl", "systemd-sysusers", "tofu"),
    *("ansible", "ansible-playbook", "base64", "cat", "echo", "gpg", "jq", "terraform"),
}


@dataclass(frozen=True)
class Block:
    page: Path
    line: int
    language: str
    text: str

    def __str__(self):
        return f"{name_of(self.page)}:{self.line}"


def name_of(page):
    return str(page.relative_to(ROOT))


def blocks_of(page):
    text = page.read_text()
    return [
        Block(page, text.count("\n", 0, found.start()) + 1, found[2], found[3])
        for found in FENCED.finditer(text)
    ]


def check_toml(block, folder):
    """A block may refer to accounts that other blocks on its page declare."""
    config = {}
    for other in blocks_of(block.page):
        if other.language == "toml":
            config = merged(config, {"accounts": tomllib.loads(other.text).get("accounts", {})})
    config = merged(config, tomllib.loads(block.text))
    (folder / "secret").write_text(f"https://secret.example.org/{ANY_ID}\n")
    text = re.sub(r"(_file = )\".*\"", r'\1"secret"', tomli_w.dumps(config))
    (folder / "tfleet.toml").write_text(text)
    (folder / "user.json").write_text(json.dumps(user("ann") | {"spec": {"access": []}}))

    run(folder, tfleet_binary(), "validate", "user.json")


def check_yaml(block, folder):
    first, *_ = yaml.safe_load_all(block.text)
    named = re.match(r"# (\S+\.yaml)\b", block.text)
    name, text = named[1] if named else "example.yaml", block.text
    if name == "values.yaml":
        render(folder, first)
        return
    if not named and isinstance(first, dict) and "kind" not in first:
        # A block with no `kind` must be some fields of a user's `access` entry.
        whole = user("ann", {"account": "prod", **first})
        with Keyring(folder / "gnupg") as keyring:
            whole["spec"]["pgp_key"] = keyring.curve25519("ann").armoured
        text = yaml.safe_dump(whole)
    (folder / name).write_text(text)
    (folder / "tfleet.toml").write_text(ACCOUNTS)

    run(folder, tfleet_binary(), "validate", name, *(["--account", "prod"] if named else []))


def check_json(block, folder):
    value = json.loads(block.text)
    if "kind" in value:
        check_yaml(block, folder)
    elif "specversion" in value:
        is_reply = value["type"] in ("tfleet.accepted", "tfleet.rejected", "tfleet.result")
        jsonschema.validate(value, schema("reply" if is_reply else "event"))
    else:  # Some fields of a result.
        reply = schema("reply")
        [result] = [it for it in reply["$defs"].values() if "timings" in it.get("properties", {})]
        fields = {"properties": result["properties"], "additionalProperties": False}
        jsonschema.validate(value, {"$defs": reply["$defs"], **fields})


def schema(name):
    return json.loads((ROOT / f"schemas/json/{name}.schema.json").read_text())


def check_sh(block, folder):
    subprocess.run(["bash", "-n"], input=block.text, text=True, check=True)
    for path in re.findall(r"(?<![\w/.-])(?:deploy|examples|scripts)/[\w./*-]*", block.text):
        is_made = re.match(r"deploy/compose/(aws\.env|config|secrets)", path)
        assert is_made or list(ROOT.glob(path)), f"there is no {path}"
    for program, *arguments in commands_in(block.text):
        if program == "tfleet":
            check_command(arguments, folder)
        elif program == "curl":
            for event in (it for it in arguments if '"specversion"' in it):
                jsonschema.validate(json.loads(event), schema("event"))
        else:
            assert program in OTHER_PROGRAMS or (ROOT / program).is_file(), f"what is {program}?"


def commands_in(script):
    lexer = shlex.shlex(re.sub(r"(^|\s)#.*", "", script.replace("\\\n", "")), None, True, "&|;<>\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " ", True, ""
    commands, words = [[]], iter(lexer)
    for word in words:
        if word in (">", ">>", "<"):
            next(words)
        elif word and not word.strip("&|;\n"):
            commands.append([])
        elif commands[-1] or not (word == "sudo" or re.match(r"\w+=", word)):
            commands[-1].append(word)
    return filter(None, commands)


def check_command(arguments, folder):
    """tfleet parses its arguments first, so a missing configuration stops it just after that."""
    arguments = [PLACEHOLDERS.get(word, word) for word in arguments]
    try:
        run(folder, tfleet_binary(), *arguments, TFLEET_CONFIG="missing.toml")
    except RuntimeError as error:
        if not re.search(r"cannot read \S+\.toml", str(error)):
            raise


def check_hcl(block, folder):
    (folder / "main.tf").write_text(block.text)
    run(folder, "tofu", "fmt", "-write=false")


def check_rust(block, folder):
    (folder / "example.rs").write_text(block.text)
    subprocess.run(["rustfmt", "--edition", "2024", folder / "example.rs"], cwd=ROOT, check=True)


CHECKS = {
    "rust": check_rust,
    "toml": check_toml,
    "yaml": check_yaml,
    "json": check_json,
    "sh": check_sh,
    "hcl": check_hcl,
    "python": lambda block, _: compile(block.text, str(block), "exec"),
}
ACCOUNTS = tomli_w.dumps(
    {
        "modules": {"allowed_sources": ["git::", "https://", "./"], "allow_inline": True},
        "accounts": {
            name: {"id": f"{number}" * 12, "region": "eu-west-2", "labels": {"env": "live"}}
            for number, name in enumerate(["prod", "staging", "dev", "network", "lab"], 1)
        },
    }
)
# `text` is for diagrams and for what a program prints.
EXAMPLES = [block for page in PAGES for block in blocks_of(page) if block.language != "text"]


def check(block, folder):
    assert block.language in CHECKS, f"no check is known for a block of {block.language!r}"
    CHECKS[block.language](block, folder)


@pytest.mark.parametrize("block", EXAMPLES, ids=str)
def test_the_example_is_valid(block, tmp_path):
    check(block, tmp_path)


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("", "anything"),
        ("toml", "[worker]\nconcurency = 1"),
        ("yaml", "kind: iam_group\nname: a\naccount: prod\nspec: {polices: []}"),
        ("yaml", "something: else"),
        ("yaml", "# values.yaml\nworkers: {}"),
        ("json", '{"specversion": "1.0", "type": "tfleet.resource.put"}'),
        ("json", '{"something": "else"}'),
        ("sh", "tfleet status && tfleet submit zones/ --dryrun"),
        ("sh", "tfleet approve"),
        ("sh", "tfleeet status"),
        ("sh", "helm install tfleet deploy/chart"),
    ],
)
def test_an_invalid_example_would_be_caught(language, text, tmp_path):
    with pytest.raises((AssertionError, RuntimeError, jsonschema.ValidationError)):
        check(Block(PAGES[0], 0, language, text), tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_commands_and_options_that_the_prose_names_exist(page):
    prose = FENCED.sub("", page.read_text())
    mentions = [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose)]

    for mention in (it for it in mentions if re.match(r"tfleet [a-z]", it)):
        command = re.match(r"tfleet ((?:account|dead|rollout|state) [a-z]+|[a-z-]+)", mention)[1]
        options = set(re.findall(r"--[a-z-]+", help_of(command)))
        assert set(re.findall(r"--[a-z-]+", mention)) <= options, mention


@cache
def help_of(command):
    return subprocess.check_output([tfleet_binary(), *command.split(), "--help"], text=True)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_each_link_leads_somewhere(page):
    links = re.findall(r"\]\((?!\w+://)([^)#]*)#?([^)]*)\)", FENCED.sub("", page.read_text()))

    for path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", FENCED.sub("", target.read_text()), re.MULTILINE)
            anchors = {re.sub(r"[^\w -]", "", it).lower().replace(" ", "-") for it in headings}
            assert anchor in anchors, f"{path}#{anchor}"


def test_the_index_lists_every_page():
    listed = re.findall(r"\]\(([\w-]+\.md)\)", (ROOT / "docs/README.md").read_text())

    assert {*listed, "README.md"} == {page.name for page in ROOT.glob("docs/*.md")}


def test_the_page_on_messages_lists_every_reason_code():
    reason = schema("reply")["$defs"]["Reason"]
    variants = reason.get("oneOf", [reason])
    codes = {code for it in variants for code in it.get("enum", [it.get("const")])}
    listed = set(re.findall(r"`(\w+)`", (ROOT / "docs/messages.md").read_text()))

    assert codes - listed == set()
