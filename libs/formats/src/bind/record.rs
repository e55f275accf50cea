//! The parts of one record's entry.

use std::net::Ipv4Addr;

use tfleet_schemas::{DnsName, RecordType, txt};

use super::lexer::Entry;
use super::word;
use crate::zone;

/// `AWS` is cli53's class for an alias, and `ANY` that of a transfer's signature.
const CLASSES: [&str; 3] = ["IN", "AWS", "ANY"];
/// Windows writes when a dynamic record was last refreshed.
const AGE: &str = "[AGE:";

pub(super) const STRAY_SPACE: &str =
    "expected NAME [TTL] [IN] TYPE VALUE, with no space before the name";

#[derive(Debug)]
pub(super) struct Record<'a> {
    pub(super) owner: Option<&'a str>,
    pub(super) ttl: Option<u32>,
    /// In upper case.
    pub(super) kind: String,
    pub(super) data: &'a [&'a str],
    is_cut_by_comment: bool,
}

impl<'a> Record<'a> {
    /// The TTL and the class are optional, and come in either order.
    pub(super) fn parse(entry: &'a Entry<'a>) -> Result<Self, String> {
        let mut words = entry.words.iter().copied();
        let owner = if entry.indented { None } else { words.next() };
        let (mut ttl, mut has_class) = (None, false);
        while let Some(word) = words.next() {
            let kind = word.to_ascii_uppercase();
            if ttl.is_none() && word.starts_with(|c: char| c.is_ascii_digit()) {
                ttl = Some(word::seconds(word)?);
            } else if matches!(kind.as_str(), "CH" | "CHAOS" | "HS") {
                return Err(format!("Route 53 has only the class IN, not {kind}"));
            } else if CLASSES.contains(&kind.as_str()) {
                if std::mem::replace(&mut has_class, true) {
                    return Err(STRAY_SPACE.to_owned());
                }
            } else if !kind.starts_with(AGE) {
                let data = &entry.words[entry.words.len() - words.len()..];
                return Ok(Self {
                    owner,
                    ttl,
                    kind,
                    data,
                    is_cut_by_comment: entry.is_cut_by_comment,
                });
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
        // Nobody means an address to get the origin appended.
        let host = self.data.get(position).filter(|host| host.parse::<Ipv4Addr>().is_err())?;
        Some((position, host))
    }

    /// The record's data, as a value of a resource.
    pub(super) fn value(
        &self,
        kind: RecordType,
        name: &DnsName,
        origin: Option<&DnsName>,
    ) -> Result<String, String> {
        match self.data {
            [] => return Err(format!("the {kind} record has no value")),
            [r"\#", ..] => return Err(format!(r"write the {kind} value out, without \#")),
            [.., last]
                if self.is_cut_by_comment
                    && is_bare(last)
                    && (kind.is_text() || kind == RecordType::Caa) =>
            {
                return Err(
                    "outside quotes, the ; starts a comment: put the whole value in quotes"
                        .to_owned(),
                );
            }
            _ if kind.is_text() => return self.text(name),
            _ => {}
        }
        let host = self.host(kind).map(|(position, _)| position);
        let words = self.data.iter().enumerate().map(|(position, word)| match host {
            Some(host) if host == position => word::full_name(word, origin),
            _ => word::to_route53(word),
        });
        Ok(words.collect::<Result<Vec<_>, _>>()?.join(" "))
    }

    fn text(&self, name: &DnsName) -> Result<String, String> {
        let strings: Result<Vec<_>, _> = self.data.iter().map(|it| word::text(&[it])).collect();
        match strings {
            Ok(strings) if strings.len() > 1 && zone::keeps_strings(name) => {
                Ok(txt::from_strings(strings))
            }
            _ if self.data.len() > 1 && self.data.iter().any(is_bare) => {
                let quoted = self.data.join(" ").replace('"', "");
                Err(format!(
                    "words outside quotes would be joined with no spaces: write \"{quoted}\""
                ))
            }
            _ => word::text(self.data),
        }
    }
}

fn is_bare(word: &&str) -> bool {
    !word.starts_with('"')
}
