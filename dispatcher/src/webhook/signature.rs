//! Signatures in the Standard Webhooks format, so that receivers can use its libraries.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use tfleet_schemas::Secret;

/// What follows `whsec_` is base64. Any other secret is used as it is.
pub(super) fn key(secret: &Secret) -> Option<Vec<u8>> {
    let key = match secret.expose().strip_prefix("whsec_") {
        Some(encoded) => BASE64_STANDARD.decode(encoded).ok()?,
        None => secret.expose().into(),
    };
    (!key.is_empty()).then_some(key)
}

pub(super) fn sign(key: &[u8], id: &str, time: i64, body: &str) -> String {
    let mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    let mac = mac.chain_update(format!("{id}.{time}.")).chain_update(body);
    format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes()))
}
