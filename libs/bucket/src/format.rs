//! Stored files say which version of their format they have.

use serde::Deserialize;
use serde::de::DeserializeOwned;

/// Reads a JSON object that has its version under `format`.
pub(crate) fn decode_format<T: DeserializeOwned>(bytes: &[u8], known: u32) -> Result<T, String> {
    #[derive(Deserialize)]
    struct Header {
        format: u32,
    }
    match serde_json::from_slice::<Header>(bytes).map_err(|error| error.to_string())?.format {
        format if format == known => serde_json::from_slice(bytes).map_err(|it| it.to_string()),
        other => {
            Err(format!("it has format {other} and this release reads {known}: upgrade tfleet"))
        }
    }
}
