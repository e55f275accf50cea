//! octoDNS's record names.

use tfleet_schemas::DnsName;

/// To octoDNS a name is relative even when it ends in the name of the zone.
pub(super) fn full_name(name: &str, zone: &DnsName) -> String {
    match name {
        "" | "@" => zone.absolute(),
        _ if name.ends_with('.') => name.to_owned(),
        _ => format!("{name}.{zone}."),
    }
}
