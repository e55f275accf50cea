//! Gathers a zone file's records into record sets.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_schemas::{DnsName, RecordType};

use crate::line::Line;
use crate::report::Report;
use crate::tree::{Fields, Node};
use crate::zone;

/// What the lines of one record set have in common.
#[derive(Debug)]
pub(super) struct SetHeader {
    pub(super) line: Line,
    pub(super) name: DnsName,
    pub(super) kind: RecordType,
    pub(super) routing: Fields,
}

#[derive(Debug, Default)]
pub(super) struct Sets {
    /// By name, type and routing. Two lines that disagree on the routing of one set identifier
    /// make two sets, which are then refused as duplicates.
    plain: BTreeMap<(DnsName, RecordType, String), Set>,
    aliases: Vec<Node>,
}

#[derive(Debug)]
struct Set {
    header: SetHeader,
    ttls: BTreeSet<u32>,
    /// Keyed by canonical form: a name server treats a record that is written twice as one.
    values: BTreeMap<String, Node>,
}

impl Sets {
    pub(super) fn add_value(&mut self, header: SetHeader, ttl: u32, value: &str) {
        let meaning =
            if header.kind.is_text() { None } else { header.kind.meaning(value, &header.name) };
        let node = match header.kind.is_text() {
            true => zone::text_value(header.line, value),
            false => header.line.text(value),
        };
        let routing = header.line.map(header.routing.clone()).to_json().to_string();
        let set = self.plain.entry((header.name.clone(), header.kind, routing));
        let set =
            set.or_insert_with(|| Set { header, ttls: BTreeSet::new(), values: BTreeMap::new() });
        set.ttls.insert(ttl);
        set.values.entry(meaning.unwrap_or_else(|| value.to_owned())).or_insert(node);
    }

    pub(super) fn add_alias(&mut self, header: SetHeader, alias: Node) {
        self.aliases.push(header.with([("alias", alias)]));
    }

    pub(super) fn into_nodes(self, report: &mut Report) -> Vec<Node> {
        let plain = self.plain.into_values().map(|Set { header, ttls, values }| {
            let SetHeader { line, name, kind, .. } = &header;
            // Take the lowest TTL, as a resolver does (RFC 2181, section 5.2). BIND takes the
            // first, but then the order of the lines would matter.
            let ttl = ttls.first().copied().unwrap_or_default();
            if ttls.len() > 1 {
                report.warn(
                    *line,
                    format!("{name} {kind} has several TTLs; the lowest, {ttl}, is used"),
                );
            }
            let fields =
                [("ttl", line.plain(ttl)), ("values", line.list(values.into_values().collect()))];
            header.with(fields)
        });
        let mut nodes: Vec<_> = plain.chain(self.aliases).collect();
        // Sorted so that the later of two conflicting sets is the one reported.
        nodes.sort_by_key(|node| node.line);
        nodes
    }
}

impl SetHeader {
    fn with(self, data: impl IntoIterator<Item = (&'static str, Node)>) -> Node {
        let Self { line, name, kind, routing } = self;
        let identity = [("name", line.text(name.absolute())), ("type", line.text(kind))];
        line.map(identity.into_iter().chain(routing).chain(data))
    }
}
