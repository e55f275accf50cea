//! cli53's extensions to the format, for Route 53's aliases and routing policies.

use tfleet_schemas::{DnsName, RecordType};

use super::{lexer, word};
use crate::line::Line;
use crate::report::INVALID_TEXT;
use crate::tree::{Fields, Node};

/// The data of `www 86400 AWS ALIAS A target $self false`.
pub(super) fn alias(
    data: &[&str],
    origin: Option<&DnsName>,
    at: Line,
) -> Result<(RecordType, Node), String> {
    let [kind, target, zone_id, health] = data else {
        return Err("a Route 53 alias is AWS ALIAS TYPE TARGET ZONE_ID true|false, \
                    with $self as the id of this zone"
            .to_owned());
    };
    let mut fields = vec![
        ("name", at.text(word::full_name(target, origin)?)),
        ("evaluate_target_health", at.plain(health)),
    ];
    fields.extend((*zone_id != "$self").then(|| ("zone_id", at.text(zone_id))));
    Ok((kind.parse::<RecordType>().map_err(|cause| cause.to_string())?, at.map(fields)))
}

/// The fields that a comment such as `AWS routing="WEIGHTED" weight=1 identifier="blue"` gives.
pub(super) fn routing(comment: &str, at: Line) -> Result<Fields, String> {
    let Some(pairs) = comment.strip_prefix("AWS ").filter(|pairs| pairs.contains("routing="))
    else {
        return Ok(Vec::new());
    };
    // This comment is data.
    if pairs.contains(char::REPLACEMENT_CHARACTER) {
        return Err(INVALID_TEXT.to_owned());
    }
    let (mut fields, mut place) = (Vec::new(), Vec::new());
    for pair in lexer::split(pairs)?.0 {
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        let value = word::text(&[value])?;
        match (key, value.as_str()) {
            ("routing", "MULTIVALUE") => fields.push(("multivalue", at.plain(true))),
            ("routing", "FAILOVER" | "GEOLOCATION" | "LATENCY" | "WEIGHTED") => {}
            ("identifier", _) => fields.push(("set_identifier", at.text(value))),
            ("healthCheckId", _) => fields.push(("health_check_id", at.text(value))),
            ("weight", _) => fields.push(("weight", at.plain(value))),
            ("region", _) => fields.push(("region", at.text(value))),
            ("failover", _) => fields.push(("failover", at.text(value))),
            ("continentCode", _) => place.push(("continent", at.text(value))),
            ("countryCode", _) => place.push(("country", at.text(value))),
            ("subdivisionCode", _) => place.push(("subdivision", at.text(value))),
            _ => return Err(format!("the routing comment has {pair}, which is not supported")),
        }
    }
    fields.extend((!place.is_empty()).then(|| ("geolocation", at.map(place))));
    Ok(fields)
}
