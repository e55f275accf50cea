//! Rewrites octoDNS's zone files as the record sets of a `route53_zone`, keeping each value's line.

mod alias;
mod config;
mod name;
mod provider;
mod txt;
mod value;

use std::collections::BTreeMap;

use tfleet_schemas::{DnsName, RecordType};

pub(crate) use self::config::{ConfiguredZone, zones};
use self::name::full_name;
use crate::fields::{allow_only, flag, required, scalar, scalar_or, words};
use crate::report::{Issue, Report};
use crate::tree::Node;

const DEFAULT_TTL: u32 = 3600;
const RECORD_FIELDS: [&str; 5] = ["type", "ttl", "value", "values", "octodns"];

/// How the files of one of octoDNS's YAML providers are read.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Settings {
    pub(crate) default_ttl: Option<u32>,
    /// `populate_should_replace`: a record takes the place of an earlier one of its name and type.
    replaces: bool,
    /// `escaped_semicolons: false`.
    has_plain_semicolons: bool,
}

/// The records of one zone, from any number of files.
#[derive(Default)]
pub(crate) struct Records {
    /// In the order in which they were read. Those that were replaced are `None`.
    all: Vec<Option<(String, Node, Settings)>>,
    /// Their positions, by name in lower case and type in upper case.
    positions: BTreeMap<(String, String), usize>,
    /// The providers that the zone is meant for, if a configuration says so.
    targets: Option<Vec<String>>,
}

/// Whether the document maps names to records. A host can be called `kind`, but its value is then
/// not a scalar.
pub(crate) fn recognises(document: &Node) -> bool {
    let is_record = |node: &Node| ["type", "value", "values"].iter().any(|f| node.get(f).is_some());
    let has_records = |(_, node): &(_, Node)| node.one_or_many().iter().any(is_record);
    document.get("kind").and_then(Node::scalar).is_none()
        && document.entries().is_some_and(|entries| entries.iter().any(has_records))
}

/// Whether this is `api.eu.yaml` with only the name `api.eu`, as octoDNS splits a zone.
pub(crate) fn is_part(document: &Node, file_name: &DnsName) -> bool {
    matches!(document.entries(), Some([(name, _)]) if name.parse().as_ref() == Ok(file_name))
}

impl Settings {
    pub(crate) fn with_ttl(default_ttl: Option<u32>) -> Self {
        Self { default_ttl, ..Self::default() }
    }
}

impl Records {
    pub(crate) fn for_targets(targets: Vec<String>) -> Self {
        Self { targets: Some(targets), ..Self::default() }
    }

    pub(crate) fn add(&mut self, document: &Node, settings: Settings, report: &mut Report) {
        let entries = document
            .entries()
            .ok_or_else(|| Issue::new(document.line, "expected a mapping of names to records"));
        for (name, records) in report.check(entries).unwrap_or_default() {
            for record in records.one_or_many() {
                let kind = scalar(record, "type").unwrap_or_default().to_ascii_uppercase();
                let earlier = self.positions.insert((name.to_lowercase(), kind), self.all.len());
                if let Some(earlier) = earlier.filter(|_| settings.replaces) {
                    self.all[earlier] = None;
                }
                self.all.push(Some((name.to_string(), record.clone(), settings)));
            }
        }
    }

    /// Gives the record sets, and those that octoDNS would leave as they are in Route 53.
    pub(crate) fn convert(&self, zone: &DnsName, report: &mut Report) -> (Vec<Node>, Vec<Node>) {
        let (mut sets, mut ignored) = (Vec::new(), Vec::new());
        for (name, record, settings) in self.all.iter().flatten() {
            let name = full_name(name, zone);
            match report.check(record.get("octodns").map_or(Ok(true), |it| self.is_meant(it))) {
                Some(true) => {
                    let converted = record_sets((&name, record, *settings), self, zone, report);
                    sets.extend(report.check(converted).into_iter().flatten());
                }
                Some(false) => ignored.extend(ignored_sets(&name, record)),
                None => {}
            }
        }
        (sets, ignored)
    }

    fn has(&self, name: &str, kind: &str) -> bool {
        self.positions.contains_key(&(name.to_owned(), kind.to_owned()))
    }

    /// Applies a record's `ignored`, `included` and `excluded`.
    fn is_meant(&self, settings: &Node) -> Result<bool, Issue> {
        if flag(settings, "ignored")? {
            return Ok(false);
        }
        let Some(targets) = &self.targets else {
            let why = "it names providers of an octoDNS configuration, so pass --octodns-config";
            return refuse_any(settings, &["included", "excluded"], why).map(|()| true);
        };
        let (included, excluded) = (words(settings, "included")?, words(settings, "excluded")?);
        let (taking, leaving): (Vec<_>, Vec<_>) =
            targets.iter().map(String::as_str).partition(|it| {
                (included.is_empty() || included.contains(it)) && !excluded.contains(it)
            });
        match (&taking[..], &leaving[..]) {
            ([one, ..], [other, ..]) => {
                let message = format!(
                    "the record goes to {one} but not to {other}, and tfleet makes one zone"
                );
                Err(Issue::new(settings.line, message))
            }
            _ => Ok(leaving.is_empty()),
        }
    }
}

/// One record is one record set, except that an alias record holds a set for each type.
fn record_sets(
    (name, record, settings): (&str, &Node, Settings),
    all: &Records,
    zone: &DnsName,
    report: &mut Report,
) -> Result<Vec<Node>, Issue> {
    if let Some(own) = record.get("octodns") {
        warn_of_other_settings(own, report);
    }
    refuse_any(
        record,
        &["dynamic", "geo"],
        "write record sets with routing policies in its place",
    )?;
    allow_only(record, &RECORD_FIELDS)?;
    let kind = scalar(record, "type")?.to_ascii_uppercase();
    let values = match (record.get("value"), record.get("values")) {
        (Some(values), None) | (None, Some(values)) if !values.one_or_many().is_empty() => values,
        _ => return Err(Issue::new(record.line, "a record needs either value or values")),
    };
    let name = ("name", record.line.text(name));

    let aliases = match kind.as_str() {
        "ROUTE53PROVIDER/ALIAS" => {
            let each = values.one_or_many().iter().map(|target| alias::of_route53(target, zone));
            each.filter_map(|alias| report.check(alias)).collect()
        }
        "ALIAS" => alias::generic(values, all, zone)?,
        _ => {
            let each = values.one_or_many().iter().map(|one| value::convert(&kind, one, settings));
            let converted: Vec<_> = each.filter_map(|value| report.check(value)).collect();
            let default_ttl = settings.default_ttl.unwrap_or(DEFAULT_TTL).to_string();
            let ttl_line = record.get("ttl").unwrap_or(record).line;
            let fields = [
                name,
                ("type", required(record, "type")?.clone()),
                // octoDNS takes a number in quotes too.
                ("ttl", ttl_line.plain(scalar_or(record, "ttl", &default_ttl)?)),
                ("values", values.line.list(converted.clone())),
            ];
            return Ok(Vec::from_iter((!converted.is_empty()).then(|| record.line.map(fields))));
        }
    };
    let set = |(kind, alias): (Node, Node)| {
        alias.line.map([name.clone(), ("type", kind), ("alias", alias)])
    };
    Ok(aliases.into_iter().map(set).collect())
}

/// The record sets that a record stands for. Route 53 has nothing of a type that it does not know.
fn ignored_sets(name: &str, record: &Node) -> Vec<Node> {
    let kind_of = |it: &Node| scalar(it, "type").unwrap_or_default().to_ascii_uppercase();
    let kinds = match kind_of(record).as_str() {
        "ALIAS" => vec!["A".to_owned(), "AAAA".to_owned()],
        "ROUTE53PROVIDER/ALIAS" => {
            let values = ["value", "values"].into_iter().filter_map(|key| record.get(key));
            values.flat_map(Node::one_or_many).map(kind_of).collect()
        }
        other => vec![other.to_owned()],
    };
    let (at, known) =
        (record.line, kinds.into_iter().filter(|it| it.parse::<RecordType>().is_ok()));
    known.map(|kind| at.map([("name", at.text(name)), ("type", at.text(kind))])).collect()
}

/// octoDNS creates health checks only for dynamic records, so none is created for this one.
fn warn_of_other_settings(settings: &Node, report: &mut Report) {
    for (key, value) in settings.entries().into_iter().flatten() {
        if !matches!(&**key, "excluded" | "ignored" | "included" | "lenient") {
            report.warn(value.line, format!("the octoDNS setting {key:?} has no effect here"));
        }
    }
}

fn refuse_any(node: &Node, keys: &[&str], advice: &str) -> Result<(), Issue> {
    match keys.iter().find_map(|key| Some((key, node.get(key)?))) {
        Some((key, found)) => {
            Err(Issue::new(found.line, format!("octoDNS's {key:?} is not supported: {advice}")))
        }
        None => Ok(()),
    }
}
