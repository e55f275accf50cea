//! Files of JSON lines, the first of which gives their format. Each is written once.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tfleet_schemas::{RunId, to_json};

use crate::{Bucket, Error};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Header {
    format: u32,
}

impl Bucket {
    pub(crate) async fn write_lines(
        &self,
        key: &str,
        lines: &[impl Serialize],
        run: &RunId,
    ) -> Result<(), Error> {
        let lines =
            [to_json(&Header { format: FORMAT })].into_iter().chain(lines.iter().map(to_json));
        let text: String = lines.map(|line| line + "\n").collect();
        self.write(key, text.into(), None, run).await.map(drop)
    }

    pub(crate) async fn read_lines<T: DeserializeOwned>(
        &self,
        key: &str,
    ) -> Result<Option<Vec<T>>, Error> {
        let Some(stored) = self.read(key).await? else { return Ok(None) };
        let unreadable = |cause| Error::Unreadable { path: self.url_of(key), cause };
        decode(&stored.value).map(Some).map_err(unreadable)
    }
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<Vec<T>, String> {
    let mut stream = serde_json::Deserializer::from_slice(bytes);
    match Header::deserialize(&mut stream).map_err(|error| error.to_string())?.format {
        FORMAT => stream.into_iter().collect::<Result<_, _>>().map_err(|error| error.to_string()),
        other => {
            Err(format!("it has format {other} and this release reads {FORMAT}: upgrade tfleet"))
        }
    }
}
