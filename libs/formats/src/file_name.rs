//! What a file's name says: whether it is input, and of which zone.

use std::path::Path;

use tfleet_schemas::DnsName;

const YAML: [&str; 3] = ["yaml", "yml", "json"];
const BIND: [&str; 2] = ["zone", "bind"];
/// Extensions of zone files, but also of `notes.txt` and `Thumbs.db`.
const AMBIGUOUS: [&str; 4] = ["db", "dns", "hosts", "txt"];
/// Extensions of the journals and copies that BIND and editors leave beside `db.example.org`.
const COPIES: [&str; 6] = ["bak", "jbk", "jnl", "old", "orig", "signed"];
/// Top-level domains that are reserved, or in common private use.
const PRIVATE: [&str; 10] = [
    "corp", "example", "home", "internal", "intranet", "invalid", "lan", "local", "private", "test",
];
/// What people put in front of the domain in a zone file's name.
const PREFIXES: [&str; 7] = ["db.", "forward.", "fwd.", "master.", "named.", "pri.", "zone."];
const COMMON: [&str; 3] = ["com", "net", "org"];
/// Top-level domains that people also put behind a domain, to tell its files apart.
const STAGES: [&str; 4] = ["dev", "live", "new", "prod"];

pub(crate) fn is_yaml(path: &Path) -> bool {
    has_extension(path, &YAML)
}

/// Whether the search of a folder takes this file.
pub(crate) fn is_input(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let may_be_zone =
        has_extension(path, &AMBIGUOUS) || name.starts_with("db.") && !has_extension(path, &COPIES);
    let is_terraform =
        [".tf.json", ".tofu.json", ".tfvars.json"].iter().any(|it| name.ends_with(it));
    is_yaml(path) && !is_terraform
        || has_extension(path, &BIND)
        || may_be_zone && dotted(path).is_some()
}

/// Whether BIND or an editor has left it beside another file.
pub(crate) fn is_copy(path: &Path) -> bool {
    has_extension(path, &COPIES) || path.as_os_str().as_encoded_bytes().ends_with(b"~")
}

/// The domain in a name such as `example.org.zone`, `db.example.org` or `example.org`. A wrong guess
/// would create a zone, so there is none for `records.yaml`, `db.192.0.2` or `example.org.dev.yaml`.
pub(crate) fn zone(path: &Path) -> Option<DnsName> {
    let mut path = path.to_owned();
    while has_extension(&path, &COPIES) {
        path.set_extension("");
    }
    let name = dotted(&path)?;
    let (rest, last) = name.as_str().rsplit_once('.')?;
    let has_prefix = !is_yaml(&path) && PREFIXES.iter().any(|it| rest.starts_with(it));
    let is_domain = |it: DnsName| rest.contains('.') && has_known_suffix(&it);
    let has_suffix = (last.len() > 2 && !COMMON.contains(&last) && is_plainly_a_domain(rest))
        || (STAGES.contains(&last) && DnsName::host(rest).is_ok_and(is_domain));
    // octoDNS keeps the files of a split zone in a folder such as `example.org.`.
    let folder = path.parent().and_then(Path::file_name).unwrap_or_default();
    let is_part = folder.as_encoded_bytes().ends_with(b".");
    (has_known_suffix(&name) && !has_prefix && !has_suffix && !is_part).then_some(name)
}

/// Whether it ends in a public suffix, or in one that is in common private use.
pub(crate) fn has_known_suffix(name: &DnsName) -> bool {
    psl::suffix(name.as_str().as_bytes()).is_some_and(|it| it.is_known())
        || name.as_str().rsplit('.').next().is_some_and(|it| PRIVATE.contains(&it))
}

fn is_plainly_a_domain(name: &str) -> bool {
    let is_known = psl::suffix(name.as_bytes()).is_some_and(|it| it.is_known());
    name.rsplit_once('.')
        .is_some_and(|(_, last)| is_known && (last.len() == 2 || COMMON.contains(&last)))
}

/// The name without what marks a zone file, if that leaves several labels.
pub(crate) fn dotted(path: &Path) -> Option<DnsName> {
    let name = match has_extension(path, &[&YAML[..], &BIND, &AMBIGUOUS].concat()) {
        true => path.file_stem()?.to_str()?,
        false => path.file_name()?.to_str().map(|name| name.strip_prefix("db.").unwrap_or(name))?,
    };
    DnsName::host(name).ok().filter(|domain| domain.as_str().contains('.'))
}

fn has_extension(path: &Path, among: &[&str]) -> bool {
    path.extension()
        .is_some_and(|found| among.iter().any(|known| found.eq_ignore_ascii_case(known)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_gives_the_right_zone_or_none() {
        for (expected, names) in [
            (
                Some("example.org"),
                "example.org db.example.org Example.ORG.dns example.org.zone.signed",
            ),
            (Some("example.org"), "example.org.signed db.example.org.bak example.org..yaml"),
            (Some("example.org.uk"), "example.org.uk.yaml"),
            (Some("eu.example.com"), "eu.example.com.yaml"),
            (Some("db.example.org"), "db.example.org.yaml"),
            (Some("2.0.192.in-addr.arpa"), "2.0.192.in-addr.arpa.zone"),
            (Some("corp.internal"), "corp.internal.db"),
            (None, "records.yaml db.192.0.2 example.org._0_base.yaml example.org.dev.yaml"),
            (
                None,
                "example.org.new example.co.uk.zone.txt db.example.org.zone example.org.v2.yaml",
            ),
            (Some("api.acme.dev"), "api.acme.dev.yaml"),
            (None, "example.edu.prod.yaml example.app.dev.yaml db.corp.internal.dev"),
            (None, "example.org./api.eu.yaml fwd.example.org.db"),
        ] {
            for name in names.split(' ') {
                assert_eq!(zone(Path::new(name)).as_ref().map(DnsName::as_str), expected, "{name}");
            }
        }
    }
}
