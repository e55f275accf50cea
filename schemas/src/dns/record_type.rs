//! The record types that Route 53 has.

use schemars::JsonSchema;
use serde::Serialize;
use strum::VariantNames;

use crate::InvalidText;

// Record sets are stored in this order, so it stays alphabetical.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    VariantNames,
)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE", ascii_case_insensitive)]
#[strum(parse_err_ty = InvalidText, parse_err_fn = unknown_type)]
pub enum RecordType {
    A,
    Aaaa,
    Caa,
    Cname,
    Ds,
    Https,
    Mx,
    Naptr,
    Ns,
    Ptr,
    Soa,
    Spf,
    Srv,
    Sshfp,
    Svcb,
    Tlsa,
    Txt,
}

impl RecordType {
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// Whether a value is plain text, which Route 53 takes as quoted strings.
    pub fn is_text(self) -> bool {
        matches!(self, Self::Spf | Self::Txt)
    }

    /// Whether a value's last word is a host name.
    pub fn ends_in_host(self) -> bool {
        matches!(self, Self::Cname | Self::Mx | Self::Ns | Self::Ptr | Self::Srv)
    }

    /// A checked value, with the final dot that its host name may have been typed without.
    pub fn dotted(self, value: &str) -> String {
        if self.ends_in_host() && !value.ends_with('.') {
            format!("{value}.")
        } else {
            value.to_owned()
        }
    }
}

/// Lists every type, since the names are too short for a useful suggestion.
fn unknown_type(text: &str) -> InvalidText {
    let known = RecordType::VARIANTS.join(", ");
    InvalidText(format!("Route 53 has no record type {text:?}; it has {known}"))
}
