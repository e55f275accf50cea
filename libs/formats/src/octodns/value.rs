//! octoDNS's forms of a record's value.

use super::{Settings, txt};
use crate::fields::{allow_only, scalar, scalar_or};
use crate::report::Issue;
use crate::tree::Node;
use crate::zone;

/// The value in zone file form. An unknown form is returned unchanged, and validation refuses it.
pub(super) fn convert(record_type: &str, value: &Node, settings: Settings) -> Result<Node, Issue> {
    let converted = match (record_type, value.scalar()) {
        _ if value.is_null() => return Ok(value.clone()),
        ("TXT" | "SPF", Some(text)) => {
            let escaped =
                if settings.has_plain_semicolons { &text.replace(';', r"\;") } else { text };
            let text = txt::decode(escaped).map(|text| zone::text_value(value.line, &text));
            let why = "the octal escapes in this value are not valid UTF-8";
            return text.ok_or_else(|| Issue::new(value.line, why));
        }
        ("MX", None) => mx(value)?,
        // The names that these fields had in early octoDNS, which it still reads.
        ("DS", None) if value.get("public_key").is_some() => {
            words(value, &["flags", "protocol", "algorithm", "public_key"])?
        }
        ("DS", None) => words(value, &["key_tag", "algorithm", "digest_type", "digest"])?,
        ("SRV", None) => words(value, &["priority", "weight", "port", "target"])?,
        ("SSHFP", None) => words(value, &["algorithm", "fingerprint_type", "fingerprint"])?,
        ("TLSA", None) => words(
            value,
            &["certificate_usage", "selector", "matching_type", "certificate_association_data"],
        )?,
        ("CAA", None) => caa(value)?,
        ("NAPTR", None) => naptr(value)?,
        ("HTTPS" | "SVCB", None) => svcb(value)?,
        _ => return Ok(value.clone()),
    };
    Ok(value.line.text(converted))
}

fn words(value: &Node, keys: &[&str]) -> Result<String, Issue> {
    allow_only(value, keys)?;
    Ok(keys.iter().map(|key| scalar(value, key)).collect::<Result<Vec<_>, _>>()?.join(" "))
}

/// Each field has an older name too.
fn mx(value: &Node) -> Result<String, Issue> {
    let either = |new, old| if value.get(old).is_some() { old } else { new };
    words(value, &[either("preference", "priority"), either("exchange", "value")])
}

fn caa(value: &Node) -> Result<String, Issue> {
    allow_only(value, &["flags", "tag", "value"])?;
    let (flags, tag) = (scalar_or(value, "flags", "0")?, scalar(value, "tag")?);
    Ok(format!("{flags} {tag} \"{}\"", scalar(value, "value")?.replace(r"\;", ";")))
}

/// octoDNS puts the strings between quotes as they are, so their escapes are Route 53's.
fn naptr(value: &Node) -> Result<String, Issue> {
    allow_only(value, &["order", "preference", "flags", "service", "regexp", "replacement"])?;
    let string = |key| scalar_or(value, key, "").map(|text| format!("\"{text}\""));
    let (order, preference) = (scalar(value, "order")?, scalar(value, "preference")?);
    let (flags, service, regexp) = (string("flags")?, string("service")?, string("regexp")?);
    Ok(format!("{order} {preference} {flags} {service} {regexp} {}", scalar(value, "replacement")?))
}

fn svcb(value: &Node) -> Result<String, Issue> {
    allow_only(value, &["svcpriority", "targetname", "svcparams"])?;
    let mut text = format!("{} {}", scalar(value, "svcpriority")?, scalar(value, "targetname")?);
    let Some(parameters) = value.get("svcparams") else { return Ok(text) };
    let malformed = || Issue::new(parameters.line, "svcparams maps each key to a value or a list");
    for (key, given) in parameters.entries().ok_or_else(malformed)? {
        let items = given.one_or_many().iter().filter(|item| !item.is_null());
        let items: Option<Vec<_>> = items.map(Node::scalar).collect();
        text += &format!(" {key}={}", items.ok_or_else(malformed)?.join(","));
    }
    Ok(text)
}
