//! Warnings about values that Route 53 takes and serves, but that are rarely meant.

use std::net::Ipv4Addr;

use tfleet_schemas::{RecordType, txt};

use crate::fields::scalar;
use crate::report::Report;
use crate::tree::Node;

pub(crate) fn warn(resource: &Node, report: &mut Report) {
    let is_dns = scalar(resource, "kind").is_ok_and(|it| it.starts_with("route53_"));
    let Some(spec) = resource.get("spec").filter(|_| is_dns) else { return };
    for set in spec.get("records").unwrap_or(spec).one_or_many() {
        let kind = scalar(set, "type").ok().and_then(|it| it.parse().ok());
        // A list of strings is how a converted file has its text, which nothing else questions.
        let texts = set.get("values").filter(|_| kind.is_some_and(RecordType::is_text));
        let texts =
            texts.into_iter().flat_map(Node::one_or_many).filter(|it| it.scalar().is_none());
        for string in texts.flat_map(Node::one_or_many) {
            if let Some(why) = string.scalar().and_then(txt::stray_character) {
                report.warn(string.line, format!("the value has {why}"));
            }
        }
        let values = set.get("values").filter(|_| kind.is_some_and(RecordType::ends_in_host));
        for value in values.into_iter().flat_map(Node::one_or_many) {
            let host = value.scalar().and_then(|it| it.split_whitespace().next_back());
            if let Some(Ok(address)) = host.map(|it| it.trim_end_matches('.').parse::<Ipv4Addr>()) {
                let message =
                    format!("{address} is an address, but resolvers will take it as a host name");
                report.warn(value.line, message);
            }
        }
    }
}
