//! Reads a zone file's entries in order, tracking the origin, the owner and the default TTL.

use tfleet_schemas::{DnsName, RecordType};

use super::include::Includes;
use super::lexer::{Entries, Entry};
use super::record::{Record, STRAY_SPACE};
use super::sets::{SetHeader, Sets};
use super::targets::Targets;
use super::{cli53, word};
use crate::line::Line;
use crate::report::{Issue, Report};
use crate::source::Source;
use crate::tree::Node;

const MAX_RECORDS: usize = 100_000;
/// For a file that gives no TTL at all, and what Cloudflare means by a TTL of 1.
const DEFAULT_TTL: u32 = 300;
/// BIND keeps the state of its signing in `TYPE65534` and `TYPE65533`.
const SIGNING_TYPES: [&str; 10] = [
    "CDNSKEY",
    "CDS",
    "DNSKEY",
    "NSEC",
    "NSEC3",
    "NSEC3PARAM",
    "RRSIG",
    "TYPE65533",
    "TYPE65534",
    "ZONEMD",
];
/// These sign a zone transfer, and are no part of the zone.
const TRANSFER_TYPES: [&str; 2] = ["TKEY", "TSIG"];
/// What only Cloudflare's exports have: in a comment, in the SOA, and in their header.
const CLOUDFLARE: [&str; 3] = ["cf_tags=", " dns.cloudflare.com. ", ";; Exported:"];
const PROXIED: &str = "cf-proxied:true";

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
    targets: Targets,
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
        default_ttl: Option<u32>,
        report: &'a mut Report,
    ) -> Result<Vec<Node>, Issue> {
        let mut reader = Self {
            zone,
            report,
            includes: Includes::new(source, text.len()),
            from_cloudflare: CLOUDFLARE.iter().any(|it| text.contains(it)),
            signed: false,
            default_ttl,
            last_ttl: None,
            records: 0,
            sets: Sets::default(),
            targets: Targets::default(),
        };
        let owner = Err("the line starts with a space, but follows no record's name".to_owned());
        reader.file(text, 0, Scope { origin: Some(zone.clone()), owner })?;
        // The file was probably truncated: even an empty zone has an SOA.
        if reader.records == 0 && reader.report.errors.is_empty() {
            return Err(Issue::new(Line::FIRST, "the file has no records"));
        }
        reader.targets.mistakes().for_each(|issue| reader.report.errors.push(issue));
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
        Ok((text, self.report.include(path), Scope { origin, owner: outer.owner.clone() }))
    }

    fn record(&mut self, entry: &Entry, scope: &mut Scope) -> Result<(), String> {
        self.records += 1;
        let (line, origin) = (entry.line, scope.origin.as_ref());
        let record = Record::parse(entry);
        let is_of =
            |types: &[&str]| record.as_ref().is_ok_and(|it| types.contains(&it.kind.as_str()));
        if is_of(&TRANSFER_TYPES) {
            return Ok(());
        }
        scope.owner = match entry.words[0] {
            _ if entry.indented => scope.owner.clone(),
            // Cloudflare's older exports have this under `$ORIGIN .`.
            "@" if origin.is_none() && is_of(&["SOA"]) => Ok(self.zone.clone()),
            word if is_of(&["SOA"]) => word::soa_owner(word, origin),
            word => {
                self.warn_if_dot_is_missing(word, origin, line);
                word::name(word, origin)
            }
        };
        let (record, name) = (record?, scope.owner.clone()?);
        self.last_ttl = record.ttl.or(self.last_ttl);
        self.targets.add_name(&name);
        let routing = cli53::routing(entry.comment, line)?;
        if entry.comment.contains(PROXIED) {
            return Err(format!(
                "Cloudflare hides this name's origin, which Route 53 would publish: write the value that is to be public, and delete {PROXIED}"
            ));
        }

        match record.kind.as_str() {
            "SOA" => self.soa(&record, &name)?,
            // Route 53 writes its own.
            "NS" if name == *self.zone && record.data.len() == 1 => {}
            "NS" if name == *self.zone => return Err(STRAY_SPACE.to_owned()),
            "ALIAS" => {
                let (kind, alias) = cli53::alias(record.data, origin, line)?;
                self.targets.add((line, kind, record.data[1]), origin, self.zone);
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
                let value = record.value(kind, &name, origin)?;
                if let Some((_, host)) = record.host(kind) {
                    self.targets.add((line, kind, host), origin, self.zone);
                }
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

    /// A record's name is still read as relative, as a name server reads it.
    fn warn_if_dot_is_missing(&mut self, word: &str, origin: Option<&DnsName>, line: Line) {
        let Some(origin) = origin.filter(|_| !word.ends_with('.')) else { return };
        if word::name(word, None).is_ok_and(|name| name.relative_to(self.zone).is_some()) {
            self.report
                .warn(line, format!("{word} has no final dot, so it means {word}.{origin}."));
        }
    }
}
