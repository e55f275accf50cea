//! Builds the `route53_zone` that an octoDNS file, a BIND file or a listing is converted to.

use tfleet_schemas::{DnsName, txt};

use crate::file_name;
use crate::line::Line;
use crate::options::Options;
use crate::report::Issue;
use crate::source::Source;
use crate::tree::Node;

/// The zone that `--zone` names, or else the file's content, or else the file's name.
pub(crate) fn name(
    source: &Source,
    options: &Options,
    stated: Option<DnsName>,
) -> Result<DnsName, Issue> {
    let name = match &options.zone {
        Some(zone) => DnsName::host(zone).map_err(|cause| format!("--zone: {cause}")),
        None => stated.or_else(|| file_name::zone(source.path()?)).ok_or_else(|| {
            "the file's zone is not clear from its content or its name: pass --zone".to_owned()
        }),
    };
    name.map_err(|cause| Issue::new(Line::FIRST, cause))
}

pub(crate) fn resource(name: &DnsName, sets: Vec<Node>, adopt: bool) -> Node {
    ignoring(name, (sets, Vec::new()), adopt)
}

/// The same, with the record sets that it ignores.
pub(crate) fn ignoring(
    name: &DnsName,
    (sets, ignored): (Vec<Node>, Vec<Node>),
    adopt: bool,
) -> Node {
    let at = Line::FIRST;
    let spec = at.map([
        ("adopt", at.plain(adopt)),
        ("records", at.list(sets)),
        ("ignored", at.list(ignored)),
    ]);
    at.map([("kind", at.text("route53_zone")), ("name", at.text(name)), ("spec", spec)])
}

/// A TXT value that another format has decoded, so that whatever it has is meant.
pub(crate) fn text_value(at: Line, value: &str) -> Node {
    match txt::as_strings(value) {
        Some(strings) => at.list(strings.map(|it| at.text(it)).collect()),
        None => at.list(vec![at.text(value)]),
    }
}

/// DNS-SD gives each string of a TXT record a meaning of its own (RFC 6763, section 6). Everything
/// else that reads TXT records joins them.
pub(crate) fn keeps_strings(name: &DnsName) -> bool {
    let labels = Vec::from_iter(name.as_str().split('.'));
    labels.windows(2).any(|it| it[0].starts_with('_') && matches!(it[1], "_tcp" | "_udp"))
}
