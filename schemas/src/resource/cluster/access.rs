//! Network access to a cluster's machines: addresses, firewall rules and SSH.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::Serialize;

use crate::resource::is_default;
use crate::resource::reader::Node;
use crate::text::as_text;
use crate::{Cidr, InvalidText, Label};

const MAX_LISTED: usize = 50;
const MAX_WAIT_SECONDS: u64 = 3600;

#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    Serialize,
    JsonSchema,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Addresses {
    #[default]
    Private,
    /// Public for as long as the machine runs.
    Public,
    /// Public, and kept when the machine stops or is replaced.
    Floating,
}

/// A firewall rule that opens ports to some sources. The machines can always reach each other.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Opening {
    pub from: Vec<Cidr>,
    pub ports: Vec<Ports>,
}

/// A port or a range, of TCP unless it says otherwise: `22`, `30000-32767`, `53/udp`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(into = "String")]
#[schemars(with = "WrittenPorts")]
pub struct Ports {
    pub protocol: &'static str,
    pub first: u16,
    pub last: u16,
}

#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only describes what is read as `Ports`")]
enum WrittenPorts {
    One(u16),
    Text(String),
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Ssh {
    #[serde(skip_serializing_if = "is_default")]
    pub user: Option<Label>,
    #[serde(skip_serializing_if = "is_default")]
    pub port: Option<u16>,
    /// How long to wait for SSH on the machines: seconds, or a duration such as `10m`. Zero skips
    /// the wait.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "Option<serde_json::Value>")]
    pub wait: Option<u64>,
}

impl Opening {
    pub(super) fn read(node: &Node) -> Option<Self> {
        let fields = node.fields(&["from", "ports"])?;
        for name in ["from", "ports"] {
            let list = fields.required(name).filter(|it| it.value() == &serde_json::json!([]));
            list.iter().for_each(|empty| empty.report("the list is empty"));
        }
        let from = fields.set("from", "sources", MAX_LISTED);
        Some(Self { from, ports: fields.set("ports", "ports", MAX_LISTED) })
    }
}

impl Ssh {
    pub(super) fn read(node: &Node) -> Option<Self> {
        let fields = node.fields(&["user", "port", "wait"])?;
        let seconds = |text: &str| {
            let with_unit =
                || Some(humantime_serde::re::humantime::parse_duration(text).ok()?.as_secs());
            let seconds = text
                .parse()
                .ok()
                .or_else(with_unit)
                .filter(|it| *it <= MAX_WAIT_SECONDS || !node.is_input());
            seconds.ok_or(format!("{text:?} is not a time of up to an hour, such as 10m"))
        };
        Some(Self {
            user: fields.parse("user"),
            port: fields.optional("port").and_then(|port| port.integer_as(u16::MAX.into())),
            wait: fields.optional("wait").and_then(|wait| wait.parse_with(seconds)),
        })
    }
}

impl FromStr for Ports {
    type Err = InvalidText;

    fn from_str(text: &str) -> Result<Self, InvalidText> {
        let (range, protocol) = text.split_once('/').unwrap_or((text, "tcp"));
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let protocol =
            ["tcp", "udp"].into_iter().find(|it| it.eq_ignore_ascii_case(protocol.trim()));
        match (protocol, first.trim().parse(), last.trim().parse()) {
            (Some(protocol), Ok(first @ 1..), Ok(last)) if first <= last => {
                Ok(Self { protocol, first, last })
            }
            _ => Err(InvalidText(format!(
                "{text:?} is not a port such as 22, 30000-32767 or 53/udp"
            ))),
        }
    }
}

impl Ports {
    /// As in `22` and `30000-32767`.
    pub fn range(&self) -> String {
        let Self { first, last, .. } = self;
        if first == last { first.to_string() } else { format!("{first}-{last}") }
    }
}

impl fmt::Display for Ports {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.range(), self.protocol)
    }
}

as_text!(Ports);
