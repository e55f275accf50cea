//! Routing policies, which let several record sets share a name and type.

use schemars::JsonSchema;
use serde::Serialize;

use crate::Region;
use crate::resource::is_default;
use crate::resource::reader::{Fields, Node};

const POLICIES: [&str; 5] = ["weight", "region", "geolocation", "failover", "multivalue"];
const CONTINENTS: [&str; 7] = ["AF", "AN", "AS", "EU", "NA", "OC", "SA"];
const MAX_IDENTIFIER_CHARACTERS: usize = 128;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Routing {
    /// Tells this record set from the others of its name and type.
    pub set_identifier: String,
    #[serde(flatten)]
    pub policy: Policy,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Policy {
    #[strum(serialize = "weighted")]
    Weight(u8),
    /// Latency routing.
    #[strum(serialize = "latency")]
    Region(Region),
    Geolocation(Geolocation),
    /// `PRIMARY` or `SECONDARY`.
    Failover(String),
    Multivalue(bool),
}

/// A continent, or a country with an optional subdivision. The country `*` is the default location.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Geolocation {
    #[serde(skip_serializing_if = "is_default")]
    pub continent: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub country: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub subdivision: Option<String>,
}

impl Policy {
    pub fn name(&self) -> &'static str {
        self.into()
    }
}

impl Routing {
    /// `None` for simple routing too.
    pub(super) fn read(fields: &Fields) -> Option<Self> {
        let given = |key: &&str| match *key {
            "multivalue" => fields.flag(key),
            _ => fields.optional(key).is_some(),
        };
        let policies: Vec<_> = POLICIES.into_iter().filter(given).collect();
        if policies.is_empty() && fields.optional("set_identifier").is_none() {
            return None;
        }
        let set_identifier =
            fields.required("set_identifier").and_then(|node| node.checked_text(identifier));
        let policy = match fields.one_of(if policies.is_empty() { &POLICIES } else { &policies })? {
            ("weight", weight) => Policy::Weight(weight.integer_as(u8::MAX.into())?),
            ("region", region) => Policy::Region(region.parse()?),
            ("geolocation", place) => Policy::Geolocation(Geolocation::read(&place)?),
            ("failover", role) => {
                Policy::Failover(role.word("role", &["PRIMARY", "SECONDARY"])?.to_owned())
            }
            (_, flag) if policies.is_empty() => {
                return flag.refuse("a set_identifier needs a routing policy");
            }
            _ => Policy::Multivalue(true),
        };
        Some(Self { set_identifier: set_identifier?, policy })
    }
}

fn identifier(text: &str) -> Result<String, String> {
    match (1..=MAX_IDENTIFIER_CHARACTERS).contains(&text.chars().count())
        && !text.contains(char::is_control)
    {
        true => Ok(text.to_owned()),
        false => Err(format!(
            "a set identifier has 1 to {MAX_IDENTIFIER_CHARACTERS} printable characters"
        )),
    }
}

impl Geolocation {
    fn read(node: &Node) -> Option<Self> {
        let fields = node.fields(&["continent", "country", "subdivision"])?;
        let code = |node: &Node, lengths: std::ops::RangeInclusive<usize>| {
            let code = node.text()?.to_ascii_uppercase();
            let valid =
                lengths.contains(&code.len()) && code.bytes().all(|b| b.is_ascii_alphanumeric());
            if valid || code == "*" || !node.is_input() {
                Some(code)
            } else {
                node.expected("an ISO 3166 code")
            }
        };
        Some(match (fields.one_of(&["continent", "country"])?, fields.optional("subdivision")) {
            (("country", country), part) => Self {
                subdivision: part.and_then(|part| code(&part, 1..=3)),
                country: Some(code(&country, 2..=2)?),
                continent: None,
            },
            (_, Some(part)) => return part.refuse("a subdivision needs a country"),
            ((_, continent), None) => Self {
                continent: Some(continent.word("continent", &CONTINENTS)?.to_owned()),
                ..Self::default()
            },
        })
    }
}
