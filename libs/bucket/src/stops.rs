//! What people have stopped: a copy of the ledger's record, which outlives Redis.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tfleet_schemas::{RunId, to_json};

use crate::format::decode_format;
use crate::{Bucket, Error, Tag, Tagged};

const KEY: &str = "stops.json";
const FORMAT: u32 = 1;

/// By scope, and then by what is stopped there.
pub type Stops = BTreeMap<String, BTreeMap<String, Stop>>;

/// Of two with one scope and name, the later counts. Times are milliseconds on Redis's clock.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stop {
    pub at: u64,
    /// What the ledger needs in order to stop it again. Absent once the stop has been lifted.
    pub value: Option<String>,
    /// When it can be forgotten.
    pub expires: Option<u64>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    stops: Stops,
}

impl Bucket {
    /// Changes whenever the stops do, and costs no download.
    pub async fn stops_tag(&self) -> Result<Option<Tag>, Error> {
        self.tag(KEY).await
    }

    pub async fn read_stops(&self) -> Result<Option<Tagged<Stops>>, Error> {
        let Some(Tagged { value, tag }) = self.read(KEY).await? else { return Ok(None) };
        let unreadable = |cause| Error::Unreadable { path: self.url_of(KEY), cause };
        let Stored { stops, .. } = decode_format(&value, FORMAT).map_err(unreadable)?;
        Ok(Some(Tagged { value: stops, tag }))
    }

    pub async fn write_stops(
        &self,
        stops: Stops,
        expected: Option<&Tag>,
        writer: &RunId,
    ) -> Result<Tag, Error> {
        self.write(KEY, to_json(&Stored { format: FORMAT, stops }).into(), expected, writer).await
    }
}
