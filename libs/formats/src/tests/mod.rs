use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tempfile::TempDir;
use tfleet_schemas::ValidationContext;

use super::*;

mod bind;
mod encoding;
mod listing;
mod octodns;
mod octodns_config;
mod spelling;
mod write;

const GROUP: &str = "kind: iam_group\nname: readers\n";

fn options() -> Options {
    Options { account: Some("prod".parse().unwrap()), ..Options::default() }
}

fn folder(files: &[(&str, impl AsRef<[u8]>)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, content) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    folder
}

/// The resources as JSON, or the errors with the folder's own path left out.
fn read_folder(folder: &TempDir, options: &Options) -> Result<Value, String> {
    let result = read(&[folder.path().to_owned()], options, ValidationContext::default());
    let prefix = format!("{}/", folder.path().display());
    result.map(|input| json!(input.resources)).map_err(|e| e.to_string().replace(&prefix, ""))
}

fn read_file(name: &str, content: impl AsRef<[u8]>) -> Result<Value, String> {
    read_folder(&folder(&[(name, content)]), &options())
}

fn errors(name: &str, content: impl AsRef<[u8]>) -> Vec<String> {
    read_file(name, content).unwrap_err().lines().map(str::to_owned).collect()
}

fn warnings(name: &str, content: &str) -> Vec<String> {
    let folder = folder(&[(name, content)]);
    let input =
        read(&[folder.path().to_owned()], &options(), ValidationContext::default()).unwrap();
    let prefix = format!("{}/", folder.path().display());
    input.warnings.iter().map(|warning| warning.to_string().replace(&prefix, "")).collect()
}

/// example.org with these lines of our own YAML as its record sets.
fn own_zone(records: &str) -> Value {
    let zone = format!("kind: route53_zone\nname: example.org\nspec:\n  records:{records}");
    read_file("own.yaml", zone).unwrap()
}

/// Asserts that line n of the file has the nth cause, and that there are no other diagnostics.
fn assert_each_line_has(diagnostics: &[String], causes: &[&str]) {
    assert_eq!(diagnostics.len(), causes.len(), "{diagnostics:#?}");
    for (line, (diagnostic, cause)) in (1..).zip(diagnostics.iter().zip(causes)) {
        assert!(
            diagnostic.contains(&format!(":{line}: ")) && diagnostic.contains(cause),
            "{diagnostics:#?}"
        );
    }
}

fn names(resources: Value) -> Vec<String> {
    resources.as_array().unwrap().iter().map(|one| one["name"].as_str().unwrap().into()).collect()
}

#[test]
fn documents_lists_and_json_mean_the_same() {
    let documents =
        "---\n# blank\n---\n{kind: iam_group, name: a}\n---\n- {kind: iam_group, name: b}\n---";
    let json = "[\n\t{\"kind\":\"iam_group\",\"name\":\"\\u0061\"},\n\t{\"kind\":\"iam_group\",\"name\":\"b\"}\n]";
    assert_eq!(read_file("a.yaml", documents).unwrap(), read_file("a.json", json).unwrap());
}

#[test]
fn a_plain_scalar_stays_the_text_that_was_typed() {
    for text in ["no", "010", "1e3", "1.10", "0x1F", "+1", "-0", "42", "true", "True", "2012-10-17"]
    {
        let user =
            format!("{{kind: iam_user, name: u, spec: {{access: [], tags: {{{text}: {text}}}}}}}");
        assert_eq!(read_file("a.yaml", user).unwrap()[0]["spec"]["tags"], json!({text: text}));
    }
}

#[test]
fn every_error_names_its_file_and_line() {
    let zone = "kind: route53_zone\nname: example.org\nspec:\n  records:\n    - name: www\n      \
                type: A\n      values:\n        - 192.0.2.1\n        - oops\n  adpot: true\n";
    let files =
        [("a.yaml", zone), ("b.yaml", "kind: iam_group\nname: a\nname: b\n"), ("c.json", "\n[1")];
    let errors = read_folder(&folder(&files), &options()).unwrap_err();
    let errors: Vec<_> = errors.lines().collect();
    assert_eq!(
        errors[..3],
        [
            r#"a.yaml:9: "oops" is not an IPv4 address (at /spec/records/0/values/1)"#,
            r#"a.yaml:10: unknown field "adpot"; did you mean "adopt"? (at /spec/adpot)"#,
            r#"b.yaml:3: duplicate key "name": it is also on line 2"#,
        ]
    );
    assert!(errors[3].starts_with("c.json:2: not valid YAML or JSON"), "{errors:?}");
}

#[test]
fn every_error_of_a_zone_is_reported_at_once_in_line_order() {
    let long = format!("{{name: e, type: TXT, values: [{}]}}", "k".repeat(4001));
    let sets = [
        "{name: a, type: A, values: [192.0.2.1]}",
        "{name: a, type: CNAME, values: [example.net.]}",
        "{name: A.example.org., type: A, values: [192.0.2.2]}",
        "{name: b.example.net., type: A, values: [192.0.2.1]}",
        "{name: c, type: A, values: [192.0.2.1], set_identifier: x, weight: 1}",
        "{name: c, type: A, values: [192.0.2.1], set_identifier: y, failover: primary}",
        "{name: d, type: A, ttl: 60, alias: {name: a}}",
        &long,
    ];
    let own = format!(
        "kind: route53_zone\nname: example.org\nspec:\n  records:\n  - {}",
        sets.join("\n  - ")
    );
    let files =
        [("a.yaml", &*own), ("example.net.zone", "$INCLUDE ../tfleet.toml\nwww A 192.0.2\n")];
    let expected = [
        ("a.yaml:6:", "beside other data"),
        ("a.yaml:7:", "duplicate record set"),
        ("a.yaml:8:", "outside the zone"),
        ("a.yaml:10:", "mixes"),
        ("a.yaml:11:", "an alias has no ttl"),
        ("a.yaml:12:", "the limit is 4000"),
        ("example.net.zone:1:", "no such file within"),
        ("example.net.zone:2:", "not an IPv4 address"),
    ];
    let errors = read_folder(&folder(&files), &options()).unwrap_err();
    assert_eq!(errors.lines().count(), expected.len(), "{errors}");
    for (error, (location, cause)) in errors.lines().zip(expected) {
        assert!(error.starts_with(location) && error.contains(cause), "{errors}");
    }
}

#[test]
fn a_file_that_cannot_be_read_is_named() {
    for content in [&b"kind: [unclosed"[..], b"\xff\xfe\x00", b"a: 1\na: 2"] {
        assert!(errors("broken.yaml", content)[0].starts_with("broken.yaml:"));
    }
    let absent = read(&["absent.yaml".into()], &options(), ValidationContext::default());
    assert!(absent.unwrap_err().to_string().starts_with("absent.yaml: cannot be read"));
}

#[test]
fn a_duplicate_across_files_names_both_places() {
    let files = [("a.yaml", GROUP), ("b.yaml", "\nkind: iam_group\nname: READERS\n")];
    assert_eq!(
        read_folder(&folder(&files), &options()).unwrap_err(),
        "b.yaml:2: duplicate resource: iam_group READERS in prod is also declared at a.yaml:1"
    );
}

#[test]
fn the_account_option_applies_only_where_a_file_names_no_account() {
    let own = read_file("a.yaml", format!("{GROUP}account: dev")).unwrap();
    assert_eq!(own[0]["account"], "dev");
    let error = read_folder(&folder(&[("a.yaml", GROUP)]), &Options::default()).unwrap_err();
    assert_eq!(error, "a.yaml:1: no account is named: pass --account NAME");
}

#[test]
fn a_folder_is_read_in_order_and_once_without_hidden_files() {
    let files = ["z.YML", "sub/m.json", "a.yaml", ".hidden.yaml", ".git/x.yaml", "notes.txt"];
    let files = files.map(|path| {
        (path, json!({"kind": "iam_group", "name": path.replace('/', "-")}).to_string())
    });
    let folder = folder(&files);
    std::os::unix::fs::symlink(folder.path(), folder.path().join("sub/loop")).unwrap();
    assert_eq!(names(read_folder(&folder, &options()).unwrap()), ["a.yaml", "sub-m.json", "z.YML"]);
}

#[test]
fn a_folder_s_zone_file_with_no_extension_is_read_or_else_named() {
    let soa = "@ 60 IN SOA ns.example.net. admin.example.net. (1 2 3 4 5)\n";
    let zone = |origin: &str, rest: &str| format!("; A zone\r\n$ORIGIN {origin}.\r\n{soa}{rest}");
    let folder = folder(&[
        ("example.org", zone("example.org", "$INCLUDE hosts.inc\n")),
        ("hosts.inc", "www 60 A 192.0.2.1\n".to_owned()),
        ("example.org.bak", zone("example.org", "")),
        ("example.org~", zone("example.org", "")),
        ("example.org.new", zone("example.org", "")),
        ("example.net", "$TTL 60\nwww A 192.0.2.1\n".to_owned()),
        ("internal", "www IN CNAME example.net.\n".to_owned()),
        ("template.in", soa.to_owned()),
        ("README.md", "# Zones\nAdd a file in here.\n".to_owned()),
        ("logo.png", "\u{89}PNG\0".to_owned()),
    ]);
    let read = |more: &[&str]| {
        let paths = Vec::from_iter([""].iter().chain(more).map(|it| folder.path().join(it)));
        let input = read(&paths, &options(), ValidationContext::default()).unwrap();
        let file = |it: &crate::Diagnostic| it.location.rsplit('/').next().unwrap().to_owned();
        (names(json!(input.resources)).join(" "), Vec::from_iter(input.warnings.iter().map(file)))
    };

    let (zones, skipped) = read(&[]);
    assert_eq!(zones, "example.org");
    assert_eq!(skipped, ["example.net", "example.org.new", "internal", "template.in"]);
    let (zones, skipped) = read(&["example.net"]);
    assert_eq!((zones.as_str(), skipped.len()), ("example.org example.net", 3));
    assert!(errors("internal", soa)[1].starts_with("internal: this zone file is skipped"));
    let as_set = read_folder(&folder, &Options { is_whole_set: true, ..options() });
    assert!(as_set.unwrap_err().contains("example.net: this zone file is skipped"));
}

#[test]
fn finding_nothing_is_an_error() {
    assert!(read_file("notes.txt", GROUP).unwrap_err().contains("has no .yaml"));
    assert!(read_file("a.yaml", "# nothing\n").unwrap_err().contains("no resources found"));
}

#[test]
fn a_file_past_a_limit_is_refused_before_it_is_expanded() {
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9));
    let laughs = format!("a0: &a0 x\n{}", (1..20).map(level).collect::<String>());
    let link = |n: usize| format!("a{n}: &a{n} [*a{}]\n", n - 1);
    let chain = format!("a0: &a0 x\n{}", (1..50).map(link).collect::<String>());
    for (content, cause) in [
        (laughs, "expands to more than"),
        (chain, "nested more than"),
        ("- ".repeat(100), "nested more than"),
        ("&a [*a]".to_owned(), "inside its anchor"),
        (" ".repeat((16 << 20) + 1), "larger than"),
    ] {
        let error = read_file("a.yaml", content).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

fn from_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

#[test]
fn the_examples_need_no_options() {
    read(&[from_repository("examples")], &Options::default(), ValidationContext::default())
        .unwrap();
}
