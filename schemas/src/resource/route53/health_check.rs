//! Health checks that belong to one record set.

use std::net::IpAddr;

use schemars::JsonSchema;
use serde::Serialize;

use crate::DnsName;
use crate::resource::is_default;
use crate::resource::reader::{Node, deserialize_with_reader};

const TYPES: [&str; 5] = ["HTTP", "HTTPS", "HTTP_STR_MATCH", "HTTPS_STR_MATCH", "TCP"];
const MAX_TEXT_BYTES: usize = 255;

/// A Route 53 health check. It needs `fqdn`, `ip_address` or both.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct HealthCheck {
    /// `HTTP`, `HTTPS`, `HTTP_STR_MATCH`, `HTTPS_STR_MATCH` or `TCP`.
    #[serde(rename = "type")]
    pub protocol: &'static str,
    #[serde(default, skip_serializing_if = "is_default")]
    pub fqdn: Option<DnsName>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub ip_address: Option<IpAddr>,
    /// 80 for HTTP and 443 for HTTPS if absent.
    #[schemars(default)]
    pub port: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub resource_path: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub search_string: Option<String>,
    /// 10 or 30 seconds; 30 if absent.
    #[schemars(default)]
    pub request_interval: u64,
    /// 1 to 10; 3 if absent.
    #[schemars(default)]
    pub failure_threshold: u64,
}

deserialize_with_reader!(HealthCheck, HealthCheck::read);

impl HealthCheck {
    pub(super) fn read(node: &Node) -> Option<Self> {
        let fields = node.fields(&[
            "type",
            "fqdn",
            "ip_address",
            "port",
            "resource_path",
            "search_string",
            "request_interval",
            "failure_threshold",
        ])?;
        let text = |key| {
            fields.optional(key)?.checked_text(|text| match text.len() {
                ..=MAX_TEXT_BYTES => Ok(text.to_owned()),
                _ => Err(format!("the limit is {MAX_TEXT_BYTES} bytes")),
            })
        };
        let protocol = fields.required("type")?.word("type of health check", &TYPES)?;
        let usual_port = if protocol.starts_with("HTTPS") { 443 } else { 80 };
        let check = Self {
            protocol,
            fqdn: fields.optional("fqdn").and_then(|name| name.parse_with(DnsName::host)),
            ip_address: fields.parse("ip_address"),
            port: fields.integer("port", u16::MAX.into()).unwrap_or(usual_port),
            resource_path: text("resource_path"),
            search_string: text("search_string"),
            request_interval: fields.integer("request_interval", 30).unwrap_or(30),
            failure_threshold: fields.integer("failure_threshold", 10).unwrap_or(3),
        };
        let has = |key| fields.optional(key).is_some();
        let rules = [
            (!has("fqdn") && !has("ip_address"), "a health check needs fqdn or ip_address"),
            (
                protocol == "TCP" && (!has("port") || has("resource_path")),
                "a TCP check needs a port, and cannot have a resource_path",
            ),
            (
                protocol.ends_with("MATCH") != has("search_string"),
                "search_string is required for the STR_MATCH types, and not allowed for others",
            ),
            (
                check.ip_address.is_some_and(is_unreachable),
                "Route 53 checks from the internet, so ip_address cannot be private, local or multicast",
            ),
            (![10, 30].contains(&check.request_interval), "request_interval must be 10 or 30"),
            (
                check.port == 0 || check.failure_threshold == 0,
                "port and failure_threshold must be at least 1",
            ),
        ];
        rules.iter().filter(|(found, _)| *found).for_each(|(_, rule)| node.report(rule));
        Some(check)
    }
}

fn is_unreachable(address: IpAddr) -> bool {
    let is_special = match address.to_canonical() {
        IpAddr::V4(it) => {
            it.is_private()
                || matches!(
                    it.octets(),
                    [0 | 127 | 240.., ..] | [100, 64..128, ..] | [169, 254, ..]
                )
        }
        IpAddr::V6(it) => it.is_unique_local() || it.is_unicast_link_local(),
    };
    is_special || address.is_loopback() || address.is_unspecified() || address.is_multicast()
}
