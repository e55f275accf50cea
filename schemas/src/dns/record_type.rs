//! The record types that tfleet manages.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::Serialize;

use crate::InvalidText;
use crate::problem::unsupported;

/// Types that Route 53 has and tfleet does not manage.
const UNSUPPORTED: [&str; 8] = ["DS", "HTTPS", "NAPTR", "SOA", "SPF", "SSHFP", "SVCB", "TLSA"];

// Record sets are stored in this order, so it stays alphabetical.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum RecordType {
    A,
    Aaaa,
    Caa,
    Cname,
    Mx,
    Ns,
    Ptr,
    Srv,
    Txt,
}

impl RecordType {
    const ALL: [Self; 9] = {
        use RecordType::*;
        [A, Aaaa, Caa, Cname, Mx, Ns, Ptr, Srv, Txt]
    };

    pub fn as_str(self) -> &'static str {
        match self {
            Self::A => "A",
            Self::Aaaa => "AAAA",
            Self::Caa => "CAA",
            Self::Cname => "CNAME",
            Self::Mx => "MX",
            Self::Ns => "NS",
            Self::Ptr => "PTR",
            Self::Srv => "SRV",
            Self::Txt => "TXT",
        }
    }
}

impl FromStr for RecordType {
    type Err = InvalidText;

    fn from_str(text: &str) -> Result<Self, InvalidText> {
        let upper = text.to_ascii_uppercase();
        Self::ALL.into_iter().find(|known| known.as_str() == upper).ok_or_else(|| {
            InvalidText(if UNSUPPORTED.contains(&upper.as_str()) {
                unsupported("record type", text)
            } else {
                // The names are too short for the nearest one to mean anything.
                let known = Self::ALL.map(Self::as_str).join(", ");
                format!("unknown record type {text:?}; expected one of: {known}")
            })
        })
    }
}

impl fmt::Display for RecordType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
