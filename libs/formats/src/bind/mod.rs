//! Rewrites a BIND zone file as a `route53_zone`, keeping each value's line.

mod cli53;
mod include;
mod lexer;
mod reader;
mod record;
mod sets;
mod targets;
mod word;

use std::net::IpAddr;

use tfleet_schemas::{DnsName, RecordType};

use self::lexer::Entries;
use self::reader::Reader;
use self::record::Record;
use crate::options::Options;
use crate::report::Report;
use crate::source::Source;
use crate::tree::Node;
use crate::{file_name, zone};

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

/// Whether a file of any name starts as hardly anything but a zone file does.
pub(crate) fn is_evident(text: &str) -> bool {
    let Some(Ok(entry)) = Entries::new(text, 0).next() else { return false };
    let is_among = |word: &str, all: &[&str]| all.iter().any(|it| word.eq_ignore_ascii_case(it));
    let is_record = Record::parse(&entry).is_ok_and(|Record { kind, data, .. }| {
        let has_address = matches!(data, [only] if only.parse::<IpAddr>().is_ok());
        let is_known = kind.parse::<RecordType>().is_ok();
        kind == "SOA" && data.len() == 7 || is_known && (has_address || entry.words.contains(&"IN"))
    });
    is_record || is_among(entry.words[0], &["$ORIGIN", "$TTL", "$INCLUDE"])
}

pub(crate) fn convert(
    text: &str,
    source: &Source,
    options: &Options,
    report: &mut Report,
) -> Option<Node> {
    let stated = stated_zone(text, source.path().and_then(file_name::zone).as_ref());
    let zone = report.check(zone::name(source, options, stated))?;
    let sets = Reader::read(text, source, &zone, options.default_ttl, report);
    Some(zone::resource(&zone, report.check(sets)?, options.adopt))
}

/// The owner of the SOA, which comes first if there is one, or else the origin at that point.
/// `named` is the zone that the file's name gives.
pub(crate) fn stated_zone(text: &str, named: Option<&DnsName>) -> Option<DnsName> {
    let (mut origin, mut is_absolute) = (None, false);
    for entry in Entries::new(text, 0).flatten() {
        match entry.words[..] {
            [directive, name] if directive.eq_ignore_ascii_case("$ORIGIN") => {
                origin = word::name(name, origin.as_ref()).ok();
                is_absolute |= name.ends_with('.');
            }
            // The included file may have the SOA, and a later origin is then that of a part.
            [directive, ..] if directive.eq_ignore_ascii_case("$INCLUDE") => break,
            [directive, ..] if directive.starts_with('$') => {}
            _ => {
                let soa = Record::parse(&entry).ok().filter(|record| record.kind == "SOA");
                let apex = soa.and_then(|soa| word::soa_owner(soa.owner?, origin.as_ref()).ok());
                if apex.is_some() {
                    return apex;
                }
                break;
            }
        }
    }
    // Such an origin may be relative to the zone, or be that of its first few records.
    let is_below =
        |it: &DnsName| named.is_some_and(|zone| it != zone && it.relative_to(zone).is_some());
    origin.filter(|it| (is_absolute || it.as_str().contains('.')) && !is_below(it))
}
