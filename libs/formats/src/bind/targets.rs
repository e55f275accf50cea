//! Finds the targets whose final dot was forgotten.
//!
//! A name server reads `CNAME acme.github.io` as `acme.github.io.example.org.`, and so would Route 53.

use std::collections::BTreeSet;

use tfleet_schemas::{DnsName, RecordType};

use super::word;
use crate::file_name::has_known_suffix;
use crate::line::Line;
use crate::report::Issue;

#[derive(Default)]
pub(super) struct Targets {
    /// The name of every record.
    names: BTreeSet<DnsName>,
    /// Each target that looks complete, as it was typed and with the origin.
    doubtful: Vec<(Line, DnsName, DnsName)>,
}

impl Targets {
    pub(super) fn add_name(&mut self, name: &DnsName) {
        self.names.insert(name.clone());
    }

    pub(super) fn add(
        &mut self,
        (line, kind, word): (Line, RecordType, &str),
        origin: Option<&DnsName>,
        zone: &DnsName,
    ) {
        let (Ok(typed), Ok(full)) = (word::name(word, None), word::name(word, origin)) else {
            return;
        };
        let is_reverse =
            [".in-addr.arpa", ".ip6.arpa"].iter().any(|it| zone.as_str().ends_with(it));
        let looks_complete = typed.relative_to(zone).is_some()
            || typed.as_str().contains('.') && has_known_suffix(&typed)
            || kind == RecordType::Ptr && is_reverse;
        if looks_complete && typed != full && !word.ends_with('@') {
            self.doubtful.push((line, typed, full));
        }
    }

    pub(super) fn mistakes(self) -> impl Iterator<Item = Issue> {
        let unknown =
            self.doubtful.into_iter().filter(move |(.., full)| !self.names.contains(full));
        unknown.map(|(line, typed, full)| {
            let message = format!(
                "{typed} has no final dot, so it means {full}., which is not in the zone: write {typed}. or {full}."
            );
            Issue::new(line, message)
        })
    }
}
