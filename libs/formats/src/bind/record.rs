//! The parts of one record's entry.

use std::net::Ipv4Addr;

use tfleet_schemas::{DnsName, RecordType};

use super::lexer::Entry;
use super::word;

/// `AWS` is cli53's class for an alias.
const CLASSES: [&str; 2] = ["IN", "AWS"];

#[derive(Debug)]
pub(super) struct Record<'a> {
    pub(super) owner: Option<&'a str>,
    pub(super) ttl: Option<u32>,
    /// In upper case.
    pub(super) kind: String,
    pub(super) data: &'a [&'a str],
}

impl<'a> Record<'a> {
    /// The TTL and the class are optional, and come in either order.
    pub(super) fn parse(entry: &'a Entry<'a>) -> Result<Self, String> {
        let mut words = entry.words.iter().copied();
        let owner = if entry.indented { None } else { words.next() };
        let mut ttl = None;
        while let Some(word) = words.next() {
            let kind = word.to_ascii_uppercase();
            if ttl.is_none() && word.starts_with(|c: char| c.is_ascii_digit()) {
                ttl = Some(word::seconds(word)?);
            } else if matches!(kind.as_str(), "CH" | "CHAOS" | "HS") {
                return Err(format!("Route 53 has only the class IN, not {kind}"));
            } else if !CLASSES.contains(&kind.as_str()) {
                let data = &entry.words[entry.words.len() - words.len()..];
                return Ok(Self { owner, ttl, kind, data });
            }
        }
        Err("expected a record: NAME [TTL] [IN] TYPE VALUE".to_owned())
    }

    /// The word of the data that is a host name, and its position.
    pub(super) fn host(&self, kind: RecordType) -> Option<(usize, &'a str)> {
        let position = match kind {
            RecordType::Cname | RecordType::Ns | RecordType::Ptr => 0,
            RecordType::Mx | RecordType::Https | RecordType::Svcb => 1,
            RecordType::Srv => 3,
            RecordType::Naptr => 5,
            _ => return None,
        };
        // An IP address is not treated as a host: with the origin appended, it would pass
        // validation.
        let host = self.data.get(position).filter(|host| host.parse::<Ipv4Addr>().is_err())?;
        Some((position, host))
    }

    /// The record's data, as a value of a resource.
    pub(super) fn value(
        &self,
        kind: RecordType,
        origin: Option<&DnsName>,
    ) -> Result<String, String> {
        match self.data {
            [] => return Err(format!("the {kind} record has no value")),
            [r"\#", ..] => return Err(format!(r"write the {kind} value out, without \#")),
            strings if kind.is_text() => return word::text(strings),
            _ => {}
        }
        let host = self.host(kind).map(|(position, _)| position);
        let words = self.data.iter().enumerate().map(|(position, word)| match host {
            Some(host) if host == position => word::full_name(word, origin),
            _ => word::to_route53(word),
        });
        Ok(words.collect::<Result<Vec<_>, _>>()?.join(" "))
    }
}
