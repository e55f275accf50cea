//! The versions in a `.terraform.lock.hcl`.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use crate::cli::REGISTRIES;

/// By the provider's address, which has no host if it is either CLI's own registry.
pub type ProviderVersions = BTreeMap<String, String>;

/// Terraform writes the file with a line for each setting.
pub(super) fn read(text: &str) -> ProviderVersions {
    let (mut versions, mut provider) = (ProviderVersions::new(), None);
    for line in text.trim_start_matches('\u{feff}').lines().map(str::trim) {
        let value = line.split('"').nth(1).unwrap_or_default();
        if line.starts_with("provider") {
            provider = REGISTRIES
                .iter()
                .find_map(|it| value.strip_prefix(it)?.strip_prefix('/'))
                .or(Some(value));
        } else if line.starts_with("version") {
            versions.extend(provider.map(|it| (it.to_owned(), value.to_owned())));
        }
    }
    versions
}

/// With no hashes, which differ between platforms and between registries.
pub(super) fn write(versions: &ProviderVersions, registry: &str) -> String {
    let block = |(provider, version): (&String, &String)| {
        let has_host = provider.matches('/').count() > 1;
        let address = if has_host { provider.clone() } else { format!("{registry}/{provider}") };
        format!("provider {} {{\n  version = {}\n}}\n", json!(address), json!(version))
    };
    versions.iter().map(block).collect()
}

/// Leaves only the version of each of `providers`, whose addresses have their hosts.
pub(super) fn without_hashes(text: &str, providers: &BTreeSet<String>) -> String {
    let (mut kept, mut is_listed) = (String::new(), false);
    for line in text.trim_start_matches('\u{feff}').split_inclusive('\n') {
        let starts = |word: &str| line.trim_start().starts_with(word);
        if starts("provider") {
            is_listed = line.split('"').nth(1).is_some_and(|it| providers.contains(it));
        }
        if !is_listed || starts("provider") || starts("version") || starts("}") {
            kept += line;
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_carry_over_from_one_registry_to_the_other() {
        let versions = [("hashicorp/aws", "6.1.0"), ("r.example.org/acme/x", "1.0.0")];
        let versions = ProviderVersions::from(versions.map(|(a, b)| (a.into(), b.into())));
        for registry in REGISTRIES {
            assert_eq!(read(&write(&versions, registry).replace('\n', "\r\n")), versions);
        }
    }

    #[test]
    fn only_the_listed_providers_lose_their_hashes() {
        let block = |name: &str, more: &str| {
            format!("provider \"h/a/{name}\" {{\n  version = \"1.0.0\"\n{more}}}\n")
        };
        let hashes = "  hashes = [\n    \"h1:AAAA\",\n  ]\n";
        let text = [block("x", hashes), block("y", hashes)].concat();
        let expected = [block("x", ""), block("y", hashes)].concat();
        assert_eq!(without_hashes(&text, &BTreeSet::from(["h/a/x".to_owned()])), expected);
    }
}
