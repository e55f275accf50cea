//! SVCB and HTTPS values (RFC 9460). Their canonical text is stored, so it must not change.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::field::{full_target, number};
use super::structured::unquote;
use super::{DnsName, txt};
use crate::problem::unknown;

/// Each key's index is its number in the RFC. Route 53 does not accept the generic form,
/// `key65000`.
const KEYS: [&str; 9] = [
    "mandatory",
    "alpn",
    "no-default-alpn",
    "port",
    "ipv4hint",
    "ech",
    "ipv6hint",
    "dohpath",
    "ohttp",
];

pub(super) fn canonical(words: &[&str], zone: &DnsName) -> Result<String, String> {
    let [priority, target, parameters @ ..] = words else {
        return Err(r#"expected PRIORITY HOST KEY=VALUE…, such as 1 . alpn="h2,h3""#.to_owned());
    };
    let (priority, target) = (number(priority)?, full_target(target, zone)?);
    if priority == 0 && !parameters.is_empty() {
        return Err("priority 0 makes an alias, which has no parameters".to_owned());
    }
    let mut given = BTreeMap::new();
    for parameter in parameters {
        let (name, value) = parameter.split_once('=').unwrap_or((parameter, ""));
        if given.insert(key(name)?, unquote(value)?).is_some() {
            return Err(format!("the parameter {name} is given twice"));
        }
    }
    let mut text = format!("{priority} {target}");
    for (key, value) in &given {
        let name = KEYS[*key];
        let value =
            canonical_parameter(name, value, &given).map_err(|cause| format!("{name}: {cause}"))?;
        text.extend([" ", name, if value.is_empty() { "" } else { "=" }, &value]);
    }
    Ok(text)
}

fn key(name: &str) -> Result<usize, String> {
    let position = KEYS.iter().position(|known| known.eq_ignore_ascii_case(name));
    position.ok_or_else(|| unknown("parameter", name, &KEYS))
}

fn canonical_parameter(
    name: &str,
    value: &str,
    given: &BTreeMap<usize, String>,
) -> Result<String, String> {
    let text = match (name, value) {
        ("no-default-alpn" | "ohttp", "") => return Ok(String::new()),
        ("no-default-alpn" | "ohttp", _) => return Err("it takes no value".to_owned()),
        (_, "") => return Err("it needs a value".to_owned()),
        ("port", _) => return Ok(number(value)?.to_string()),
        ("mandatory", _) => mandatory(value, given)?,
        ("ipv4hint", _) => addresses::<Ipv4Addr>(value)?,
        ("ipv6hint", _) => addresses::<Ipv6Addr>(value)?,
        ("ech", _) if BASE64_STANDARD.decode(value).is_err() => {
            return Err("it is not base64".to_owned());
        }
        _ => value.to_owned(),
    };
    Ok(txt::quote(&text))
}

fn mandatory(list: &str, given: &BTreeMap<usize, String>) -> Result<String, String> {
    let keys = list.split(',').map(key).collect::<Result<BTreeSet<_>, _>>()?;
    match keys.iter().find(|key| **key == 0 || !given.contains_key(key)) {
        Some(absent) => Err(format!("{} is not among the other parameters", KEYS[*absent])),
        None => Ok(keys.iter().map(|key| KEYS[*key]).collect::<Vec<_>>().join(",")),
    }
}

/// Hints are an unordered collection (section 7.3).
fn addresses<A: FromStr + Ord + Display>(list: &str) -> Result<String, String> {
    let parse = |text: &str| {
        text.parse().map_err(|_| format!("{text:?} is not an address of this IP version"))
    };
    let addresses = list.split(',').map(parse).collect::<Result<BTreeSet<A>, _>>()?;
    Ok(addresses.iter().map(A::to_string).collect::<Vec<_>>().join(","))
}
