//! Builds the `route53_zone` that an octoDNS file, a BIND file or a listing is converted to.

use tfleet_schemas::DnsName;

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
        None => stated.or_else(|| source.domain()).ok_or_else(|| {
            "the file does not name its zone: pass --zone, or name the file after it".to_owned()
        }),
    };
    name.map_err(|cause| Issue::new(Line::FIRST, cause))
}

pub(crate) fn resource(name: &DnsName, sets: Vec<Node>, adopt: bool) -> Node {
    let at = Line::FIRST;
    let spec = at.map([("adopt", at.plain(adopt)), ("records", at.list(sets))]);
    at.map([("kind", at.text("route53_zone")), ("name", at.text(name)), ("spec", spec)])
}
