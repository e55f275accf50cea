"""The layout check fails on each kind of violation, and on nothing that only looks like one."""

import pytest

from layout import rules
from layout.modules import Crate


@pytest.fixture
def crate(tmp_path):
    """Makes a crate of `lib.rs` and other files, whose names have `__` for `/`."""

    def make(lib, **files):
        for name, source in {"lib": lib, **files}.items():
            file = tmp_path / f"{name.replace('__', '/')}.rs"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(source)
        return Crate(tmp_path / "lib.rs")

    return make


@pytest.fixture
def cycles_with(crate):
    """The cycles that the source of `b` makes, where `a` imports `b`."""

    def find(b):
        lib = (
            "mod a; mod b; pub use a::{A as Renamed}; pub use a::inner::*; pub struct Shared(b::B);"
        )
        a = "use crate::b::B; pub mod inner; pub struct A; define!(Made);"
        made = crate(lib, a__mod=a, a__inner="pub fn deep() {}", b=f"pub struct B;\n{b}")
        return list(rules.cycles(made))

    return find


@pytest.fixture
def worker_with(crate):
    """The problems of a worker whose modules are empty, except for those given."""

    def find(**files):
        top = [name for layer in rules.WORKER_LAYERS for name in layer] + ["clock"]
        empty = dict.fromkeys(top + [f"families__{name}" for name in rules.FAMILIES], "")
        empty["families"] = "".join(f"pub mod {name};" for name in rules.FAMILIES)
        lib = "".join(f"mod {name};" for name in top) + "pub struct Root;"
        problems = rules.worker(crate(lib, **(empty | files)))
        return [problem.rsplit(": ", 1)[1] for problem in problems]

    return find


@pytest.mark.parametrize(
    "source",
    [
        "use crate::a::A;",
        "use super::{Shared, a::{self, inner}};",
        "use crate::Renamed;",
        "use crate::deep;",
        "use crate::a::Made;",
        "use super::*; fn f(_: Renamed) {}",
        "fn f<'x>(_: &'x str) { let _ = ('\"', '{'); crate::a::inner::deep() }",
        "mod nested { fn f() { super::super::a::inner::deep() } }",
        '#[serde(default = "crate::a::inner::deep")] struct S;',
        "struct S { #[cfg(test)] only: u8, always: crate::Renamed }",
        "#[cfg(test)] fn f<T, U>() {} #[cfg(not(test))] use crate::a::A;",
    ],
)
def test_a_cycle_is_found_however_the_import_is_written(cycles_with, source):
    [cycle] = cycles_with(source)
    assert "a/mod.rs:1: crate::b::B" in cycle
    assert "b.rs:2: " in cycle


@pytest.mark.parametrize(
    "source",
    [
        "use crate::Shared;",
        "use other::a::A;",
        "use super::*; fn f(a: u8) -> u8 { a }",
        "/// See [`crate::a::A`].\n/* use crate::a::A; */",
        'const S: &str = r#"" use crate::a::A;"#;',
        "#[cfg(test)] mod tests { use crate::a::A; }",
        "#[cfg(test)] mod in_a_missing_file;",
        "#[cfg(test)] impl<T, U> From<crate::a::A> for S<T, U> {}",
    ],
)
def test_a_parent_s_items_comments_strings_and_tests_make_no_cycle(cycles_with, source):
    assert cycles_with(source) == []


def test_a_longer_cycle_is_found_below_the_top_level(crate):
    ring = {f"top__{a}": f"pub struct S(super::{b}::S);" for a, b in ("ab", "bc", "ca")}
    [cycle] = rules.cycles(crate("mod top;", top="mod a; mod b; mod c;", **ring))
    assert all(f"top::{name}" in cycle for name in "abc")


def test_the_worker_s_modules_may_import_those_below_them(worker_with):
    assert not worker_with(
        service="use crate::{runner::A, guard::B}; use tfleet_ledger::Ledger;",
        run="use crate::{families::Family, error::E}; fn diameter() { Kind::ALL; } // not IAM",
        families__iam="use super::Family; use crate::aws::Client;",
        retry="use crate::error::E;",
    )


@pytest.mark.parametrize(
    ("module", "path", "problem"),
    [
        ("guard", "crate::store::Journal", "guard must not import store"),
        ("local", "crate::service::Worker", "local must not import service"),
        ("clock", "crate::guard::Rule", "clock must not import guard"),
        ("store", "crate::Root", "store must not import what lib.rs defines"),
        ("families__iam", "super::tgw::Part", "the family iam must not import the family tgw"),
    ],
)
def test_the_worker_s_modules_import_nothing_above_or_beside_them(
    worker_with, module, path, problem
):
    assert worker_with(**{module: f"use {path};"}) == [problem]


@pytest.mark.parametrize(
    "name",
    [
        "Kind::Module",
        "Resource::Cluster",
        '"aws_instance.node"',
        "aws_sdk_sts",
        "Route53Zone",
        "is_iam",
        "TGW_PARTS",
        "redis",
        "tfleet_ledger",
        "tfleet_broker",
    ],
)
def test_the_run_names_no_kind_and_no_service(worker_with, name):
    problems = worker_with(run="mod plan;", run__plan=f"fn f() {{ g({name}) }}")
    assert problems == [f"run must not name {name}"]


def test_a_rule_for_a_module_that_no_longer_exists_is_reported(worker_with):
    [problem] = worker_with(families="pub mod route53; pub mod iam;")
    assert "families::tgw" in problem
