//! Reads a zone file's entries in order, tracking the origin, the owner and the default TTL.

use tfleet_schemas::{DnsName, RecordType};

use super::include::Includes;
use super::lexer::{Entries, Entry};
use super::record::Record;
use super::sets::{SetHeader, Sets};
use super::{cli53, word};
use crate::line::Line;
use crate::report::{Issue, Report};
use crate::source::Source;
use crate::tree::Node;

const MAX_RECORDS: usize = 100_000;
/// For a file that gives no TTL at all, and what Cloudflare means by a TTL of 1.
const DEFAULT_TTL: u32 = 300;
const SIGNING_TYPES: [&str; 7] =
    ["CDNSKEY", "CDS", "DNSKEY", "NSEC", "NSEC3", "NSEC3PARAM", "RRSIG"];

pub(super) struct Reader<'a> {
    zone: &'a DnsName,
    report: &'a mut Report,
    includes: Includes<'a>,
    from_cloudflare: bool,
    signed: bool,
    default_ttl: Option<u32>,
    last_ttl: Option<u32>,
    records: usize,
    sets: Sets,
}

/// The state that is restored at the end of an included file.
#[derive(Clone)]
struct Scope {
    /// `None` is the root.
    origin: Option<DnsName>,
    owner: Result<DnsName, String>,
}

impl<'a> Reader<'a> {
    /// Returns the record sets, or the error that stopped the reading. Other errors go to `report`.
    pub(super) fn read(
        text: &str,
        source: &'a Source,
        zone: &'a DnsName,
        report: &'a mut Report,
    ) -> Result<Vec<Node>, Issue> {
        let mut reader = Self {
            zone,
            report,
            includes: Includes::new(source, text.len()),
            from_cloudflare: text.contains("cf_tags=") || text.contains(" dns.cloudflare.com. "),
            signed: false,
            default_ttl: None,
            last_ttl: None,
            records: 0,
            sets: Sets::default(),
        };
        let owner = Err("the line starts with a space, but follows no record's name".to_owned());
        reader.file(text, 0, Scope { origin: Some(zone.clone()), owner })?;
        // The file was probably truncated: even an empty zone has an SOA.
        if reader.records == 0 && reader.report.errors.is_empty() {
            return Err(Issue::new(Line::FIRST, "the file has no records"));
        }
        Ok(reader.sets.into_nodes(reader.report))
    }

    fn file(&mut self, text: &str, file: u32, mut scope: Scope) -> Result<(), Issue> {
        for entry in Entries::new(text, file) {
            if self.report.errors.overflowed {
                break;
            }
            let Some(entry) = self.report.check(entry) else { continue };
            let (directive, arguments) = (entry.words[0].to_ascii_uppercase(), &entry.words[1..]);
            let outcome = match (directive.as_str(), arguments) {
                ("$ORIGIN", [name]) => self.origin(name, &scope).map(|name| scope.origin = name),
                ("$TTL", [ttl]) => word::seconds(ttl).map(|ttl| self.default_ttl = Some(ttl)),
                ("$INCLUDE", [name, origin @ ..]) if origin.len() <= 1 => {
                    match self.open(name, origin.first().copied(), &scope) {
                        Ok((text, file, scope)) => {
                            self.file(&text, file, scope)?;
                            self.includes.leave();
                            Ok(())
                        }
                        Err(cause) => Err(format!("$INCLUDE {name}: {cause}")),
                    }
                }
                ("$GENERATE", _) => {
                    Err("$GENERATE is not supported: expand it with named-compilezone".to_owned())
                }
                _ if directive.starts_with('$') => {
                    Err("expected $ORIGIN NAME, $TTL TIME or $INCLUDE FILE [ORIGIN]".to_owned())
                }
                _ if self.records == MAX_RECORDS => {
                    let message = format!("there are more than {MAX_RECORDS} records");
                    return Err(Issue::new(entry.line, message));
                }
                _ => self.record(&entry, &mut scope),
            };
            self.report.check(outcome.map_err(|cause| Issue::new(entry.line, cause)));
        }
        Ok(())
    }

    /// Registrars leave the final dot off an origin that is plainly a full name.
    fn origin(&self, word: &str, scope: &Scope) -> Result<Option<DnsName>, String> {
        match word::name(word, None) {
            _ if word == "." => Ok(None),
            Ok(full) if full.relative_to(self.zone).is_some() => Ok(Some(full)),
            _ => word::name(word, scope.origin.as_ref()).map(Some),
        }
    }

    fn open(
        &mut self,
        name: &str,
        origin: Option<&str>,
        outer: &Scope,
    ) -> Result<(String, u32, Scope), String> {
        let origin = origin.map_or(Ok(outer.origin.clone()), |word| self.origin(word, outer))?;
        let (path, text) = self.includes.enter(&word::text(&[name])?)?;
        self.report.included.push(path);
        let file = self.report.included.len().try_into().unwrap_or(u32::MAX);
        Ok((text, file, Scope { origin, owner: outer.owner.clone() }))
    }

    fn record(&mut self, entry: &Entry, scope: &mut Scope) -> Result<(), String> {
        self.records += 1;
        let (line, origin) = (entry.line, scope.origin.as_ref());
        let record = Record::parse(entry);
        if !entry.indented {
            let is_soa = record.as_ref().is_ok_and(|record| record.kind == "SOA");
            let name = if is_soa { word::soa_owner } else { word::name };
            scope.owner = name(entry.words[0], origin);
            if !is_soa {
                self.warn_if_dot_is_missing(entry.words[0], origin, line, &[]);
            }
        }
        let (record, name) = (record?, scope.owner.clone()?);
        self.last_ttl = record.ttl.or(self.last_ttl);
        let routing = cli53::routing(entry.comment, line)?;

        match record.kind.as_str() {
            "SOA" => self.soa(&record, &name)?,
            "ALIAS" => {
                let (kind, alias) = cli53::alias(record.data, origin, line)?;
                self.sets.add_alias(SetHeader { line, name, kind, routing }, alias);
            }
            kind if SIGNING_TYPES.contains(&kind) => {
                if !std::mem::replace(&mut self.signed, true) {
                    let types = SIGNING_TYPES.join(", ");
                    let message =
                        format!("Route 53 signs a zone itself, so these are left out: {types}");
                    self.report.warn(line, message);
                }
            }
            kind => {
                let kind = kind.parse::<RecordType>().map_err(|cause| cause.to_string())?;
                let value = record.value(kind, origin)?;
                self.warn_about_value(entry, &record, kind, origin);
                self.sets.add_value(
                    SetHeader { line, name, kind, routing },
                    self.ttl(&record),
                    &value,
                );
            }
        }
        Ok(())
    }

    /// Checks the SOA, which is not kept because Route 53 writes its own. In a file without `$TTL`,
    /// the SOA's last field is the default TTL.
    fn soa(&mut self, record: &Record, owner: &DnsName) -> Result<(), String> {
        let [_, _, _, _, _, _, minimum] = record.data else {
            return Err("an SOA is HOST MAILBOX SERIAL REFRESH RETRY EXPIRE MINIMUM".to_owned());
        };
        if owner != self.zone {
            return Err(format!("this is the SOA of {owner}, but the zone is {}", self.zone));
        }
        if self.default_ttl.or(self.last_ttl).is_none() {
            self.default_ttl = Some(word::seconds(minimum)?);
        }
        Ok(())
    }

    fn ttl(&self, record: &Record) -> u32 {
        let ttl = record.ttl.or(self.default_ttl).or(self.last_ttl);
        ttl.filter(|ttl| !(self.from_cloudflare && *ttl == 1)).unwrap_or(DEFAULT_TTL)
    }

    fn warn_about_value(
        &mut self,
        entry: &Entry,
        record: &Record,
        kind: RecordType,
        origin: Option<&DnsName>,
    ) {
        if let Some((_, host)) = record.host(kind) {
            self.warn_if_dot_is_missing(host, origin, entry.line, &[".com", ".net", ".org"]);
        }
        if kind.is_text()
            && record.data.len() > 1
            && !record.data.iter().all(|w| w.starts_with('"'))
        {
            self.report
                .warn(entry.line, "words outside quotes are joined with no space between them");
        }
        if entry.comment.contains("cf-proxied:true") {
            self.report.warn(
                entry.line,
                "Cloudflare proxies this name; Route 53 will answer with the origin",
            );
        }
    }

    /// Warns of a name that looks absolute but has no final dot. It is still read as relative, as a
    /// name server reads it.
    fn warn_if_dot_is_missing(
        &mut self,
        word: &str,
        origin: Option<&DnsName>,
        line: Line,
        endings: &[&str],
    ) {
        let Some(origin) = origin.filter(|_| !word.ends_with('.')) else { return };
        let looks_full = word::name(word, None).is_ok_and(|name| {
            name.relative_to(self.zone).is_some()
                || endings.iter().any(|end| name.as_str().ends_with(end))
        });
        if looks_full {
            self.report
                .warn(line, format!("{word} has no final dot, so it means {word}.{origin}."));
        }
    }
}
