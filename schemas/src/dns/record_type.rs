//! The record types that Route 53 has.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::Serialize;

use crate::InvalidText;

// Record sets are stored in this order, so it stays alphabetical.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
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
    const ALL: [Self; 17] = {
        use RecordType::*;
        [A, Aaaa, Caa, Cname, Ds, Https, Mx, Naptr, Ns, Ptr, Soa, Spf, Srv, Sshfp, Svcb, Tlsa, Txt]
    };
    const NAMES: [&str; 17] = [
        "A", "AAAA", "CAA", "CNAME", "DS", "HTTPS", "MX", "NAPTR", "NS", "PTR", "SOA", "SPF",
        "SRV", "SSHFP", "SVCB", "TLSA", "TXT",
    ];

    pub fn as_str(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    /// Whether a value is plain text, which Route 53 takes as quoted strings.
    pub fn is_text(self) -> bool {
        matches!(self, Self::Spf | Self::Txt)
    }

    /// A checked value, with the final dot that its host name may have been typed without.
    pub fn dotted(self, value: &str) -> String {
        let ends_in_host =
            matches!(self, Self::Cname | Self::Mx | Self::Ns | Self::Ptr | Self::Srv);
        if ends_in_host && !value.ends_with('.') { format!("{value}.") } else { value.to_owned() }
    }
}

impl FromStr for RecordType {
    type Err = InvalidText;

    fn from_str(text: &str) -> Result<Self, InvalidText> {
        Self::ALL.into_iter().find(|known| known.as_str().eq_ignore_ascii_case(text)).ok_or_else(
            || {
                // The names are too short for the nearest one to mean anything.
                InvalidText(format!(
                    "Route 53 has no record type {text:?}; it has {}",
                    Self::NAMES.join(", ")
                ))
            },
        )
    }
}

impl fmt::Display for RecordType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
