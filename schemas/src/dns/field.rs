//! The fields that values of several record types have: numbers and host names.

use super::{DnsName, RecordType};

pub(super) fn number(word: &str) -> Result<u16, String> {
    word.parse().map_err(|_| format!("{word:?} is not a number from 0 to 65535"))
}

/// The root or a host, always with its final dot.
pub(super) fn full_target(word: &str, zone: &DnsName) -> Result<String, String> {
    target_or_root(word, zone).map(|host| RecordType::Cname.dotted(&host))
}

/// A lone dot says that the service does not exist (RFC 7505, RFC 2782).
pub(super) fn target_or_root(word: &str, zone: &DnsName) -> Result<String, String> {
    if word == "." { Ok(word.to_owned()) } else { target(word, zone) }
}

/// Route 53 accepts a target with or without its final dot, but stores the text that it was given,
/// and other tools compare that text. So the target keeps the dot, or its absence, as typed.
/// Comparisons use [`RecordType::dotted`].
pub(super) fn target(word: &str, zone: &DnsName) -> Result<String, String> {
    if word == "@" {
        return Ok(zone.absolute());
    }
    let name = DnsName::host(word).map_err(|error| error.to_string())?;
    if word.ends_with('.') {
        Ok(name.absolute())
    } else if name.as_str().contains('.') {
        Ok(name.to_string())
    } else {
        Err(format!("{word:?} is not a full host name; did you mean \"{name}.{zone}.\"?"))
    }
}
