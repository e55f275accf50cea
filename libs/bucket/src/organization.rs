//! The last good list of an organization's accounts.

use serde::{Deserialize, Serialize};
use tfleet_schemas::{OrganizationList, RunId, to_json};

use crate::format::decode_format;
use crate::{Bucket, Error, Tag, Tagged};

const KEY: &str = "organization.json";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    #[serde(flatten)]
    list: OrganizationList,
}

impl Bucket {
    /// Changes whenever the list does, and costs no download.
    pub async fn organization_tag(&self) -> Result<Option<Tag>, Error> {
        self.tag(KEY).await
    }

    pub async fn read_organization(&self) -> Result<Option<Tagged<OrganizationList>>, Error> {
        let Some(Tagged { value, tag }) = self.read(KEY).await? else { return Ok(None) };
        let unreadable = |cause| Error::Unreadable { path: self.url_of(KEY), cause };
        let Stored { list, .. } = decode_format(&value, FORMAT).map_err(unreadable)?;
        Ok(Some(Tagged { value: list, tag }))
    }

    /// Stores what `change` makes of the list. It is called again if someone else has written meanwhile.
    pub async fn update_organization<T>(
        &self,
        change: impl Fn(&mut OrganizationList) -> T,
    ) -> Result<T, Error> {
        let writer = RunId::from(uuid::Uuid::now_v7());
        loop {
            let (before, tag) =
                self.read_organization().await?.map(|it| (it.value, it.tag)).unzip();
            let before = before.unwrap_or_default();
            let mut list = before.clone();
            let outcome = change(&mut list);
            if list == before {
                return Ok(outcome);
            }
            let text = to_json(&Stored { format: FORMAT, list });
            match self.write(KEY, text.into(), tag.as_ref(), &writer).await {
                Err(Error::Changed(_)) => {}
                written => return written.map(|_| outcome),
            }
        }
    }
}
