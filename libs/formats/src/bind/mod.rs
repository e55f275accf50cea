//! Rewrites a BIND zone file as a `route53_zone`, keeping each value's line.

mod cli53;
mod include;
mod lexer;
mod reader;
mod record;
mod sets;
mod targets;
mod word;

use tfleet_schemas::DnsName;

use self::lexer::Entries;
use self::reader::Reader;
use self::record::Record;
use crate::options::Options;
use crate::report::Report;
use crate::source::Source;
use crate::tree::Node;
use crate::zone;

/// Tells a zone file from YAML and JSON, by its first line that is not blank or a `#` comment.
pub(crate) fn recognises(text: &str) -> bool {
    let mut lines = text.lines().map(str::trim);
    lines.find(|line| !line.is_empty() && !line.starts_with('#')).is_some_and(|line| {
        let unquoted = line.split(['"', ';']).next().unwrap_or(line);
        let has_key =
            unquoted.split_whitespace().any(|word| word.ends_with(':') && !word.ends_with("::"));
        !has_key && !line.starts_with(['{', '[', '-', '%', '"', '\'', '?'])
    })
}

pub(crate) fn convert(
    text: &str,
    source: &Source,
    options: &Options,
    report: &mut Report,
) -> Option<Node> {
    let zone = report.check(zone::name(source, options, stated_zone(text)))?;
    let sets = Reader::read(text, source, &zone, options.default_ttl, report);
    Some(zone::resource(&zone, report.check(sets)?, options.adopt))
}

/// The owner of the SOA, which comes first if there is one, or else the origin at that point.
fn stated_zone(text: &str) -> Option<DnsName> {
    let mut origin = None;
    for entry in Entries::new(text, 0).flatten() {
        match entry.words[..] {
            [directive, name] if directive.eq_ignore_ascii_case("$ORIGIN") => {
                origin = word::name(name, origin.as_ref()).ok();
            }
            [directive, ..] if directive.starts_with('$') => {}
            _ => {
                let soa = Record::parse(&entry).ok().filter(|record| record.kind == "SOA");
                let apex = soa.and_then(|soa| word::soa_owner(soa.owner?, origin.as_ref()).ok());
                return apex.or(origin);
            }
        }
    }
    origin
}
