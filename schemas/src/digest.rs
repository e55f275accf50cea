//! Content digests.

use serde::Serialize;
use sha2::{Digest as _, Sha256};

use crate::text::text_type;

const HEX_DIGITS: usize = 32;

text_type! {
    /// The first 128 bits of a SHA-256, in hexadecimal.
    Digest, |text| {
        if text.len() == HEX_DIGITS && text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            Ok(text.to_ascii_lowercase())
        } else {
            Err(format!("{text:?} is not an id of {HEX_DIGITS} hexadecimal digits"))
        }
    }
}

impl Digest {
    /// The digest of a value's compact JSON. Digests are stored, so the value must serialize the
    /// same way every time: no hash maps.
    pub fn of(value: &(impl Serialize + ?Sized)) -> Self {
        Self::of_bytes(to_json(value).as_bytes())
    }

    pub fn of_bytes(bytes: &[u8]) -> Self {
        Self(hex::encode(&Sha256::digest(bytes)[..HEX_DIGITS / 2]))
    }
}

/// Compact JSON of one of tfleet's own types.
///
/// # Panics
/// If the value has a map whose keys are not strings.
pub fn to_json(value: &(impl Serialize + ?Sized)) -> String {
    serde_json::to_string(value).expect("tfleet's types have a JSON form")
}
