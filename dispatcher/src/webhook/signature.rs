//! Signatures in the Standard Webhooks format, so that receivers can use its libraries.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use tfleet_schemas::Secret;

const PREFIX: &str = "whsec_";
/// The standard's shortest key.
pub(super) const MIN_KEY_BYTES: usize = 24;

/// The keys to sign with. The standard's libraries read a secret as base64, with or without `whsec_`.
/// A receiver of its own making may use a secret with no prefix as it is, so that signs too.
pub(super) fn keys(secret: &Secret) -> Vec<Vec<u8>> {
    let plain = Some(secret.expose()).filter(|text| !text.is_empty() && !text.starts_with(PREFIX));
    standard_key(secret).into_iter().chain(plain.map(Vec::from)).collect()
}

pub(super) fn standard_key(secret: &Secret) -> Option<Vec<u8>> {
    BASE64_STANDARD
        .decode(secret.expose().trim_start_matches(PREFIX))
        .ok()
        .filter(|key| !key.is_empty())
}

pub(super) fn sign(key: &[u8], id: &str, time: i64, body: &str) -> String {
    let mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    let mac = mac.chain_update(format!("{id}.{time}.")).chain_update(body);
    format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes()))
}
