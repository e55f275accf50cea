//! A reference to a public zone.

use std::fmt;

use crate::{AccountName, DnsName};

/// The public zone of a domain in an account, whoever manages it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct ZoneRef {
    pub account: AccountName,
    pub domain: DnsName,
}

impl ZoneRef {
    /// The key under which the zone's name servers, and the stacks that delegate to it, are stored.
    pub fn topic(&self) -> String {
        format!("{}/{}", self.account, self.domain)
    }
}

impl fmt::Display for ZoneRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the public zone {} of {}", self.domain, self.account)
    }
}
