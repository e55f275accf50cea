//! A module or a cluster as people are shown it.

use serde::Serialize;
use tfleet_schemas::{ModuleView, RunId, to_json};

use crate::format::decode_format;
use crate::{Error, StackFiles};

const VIEW: &str = ".view.json";
const VIEW_FORMAT: u32 = 1;

impl StackFiles {
    /// `None` removes it.
    pub async fn save_view(&self, view: Option<&ModuleView>, run: &RunId) -> Result<(), Error> {
        #[derive(Serialize)]
        struct Stored<'a> {
            format: u32,
            #[serde(flatten)]
            view: &'a ModuleView,
        }
        let key = self.key(VIEW);
        let Some(view) = view else { return self.bucket.remove(&key).await };
        let stored = to_json(&Stored { format: VIEW_FORMAT, view });
        let old = self.bucket.read(&key).await?.map(|old| old.tag);
        self.bucket.write(&key, stored.into(), old.as_ref(), run).await.map(drop)
    }

    /// As the last run left it.
    pub async fn read_view(&self) -> Result<Option<ModuleView>, Error> {
        let key = self.key(VIEW);
        let (stored, manifest) = tokio::try_join!(self.bucket.read(&key), self.read_manifest())?;
        let Some(stored) = stored else { return Ok(None) };
        let unreadable = |cause| Error::Unreadable { path: self.bucket.url_of(&key), cause };
        let view = decode_format(&stored.value, VIEW_FORMAT).map_err(unreadable)?;
        let manifest = manifest.map(|it| it.value).unwrap_or_default();
        let way_back = manifest.releases.as_ref().and_then(|it| it.way_back());
        Ok(Some(ModuleView {
            way_back,
            current: manifest.settled_release().map(|it| it.resource.clone()),
            ..view
        }))
    }
}
