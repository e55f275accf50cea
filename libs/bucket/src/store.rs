//! Reading and conditional writing, the same for S3 and for a folder.

use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{
    Attribute, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, PutOptions, UpdateVersion,
};
use serde::{Deserialize, Serialize};
use tfleet_schemas::RunId;
use url::Url;

use crate::{AwsAccess, Error, Settings, s3};

/// Where state is kept. Clones share their connections.
#[derive(Debug, Clone)]
pub struct Bucket {
    store: Arc<dyn ObjectStore>,
    /// `state.url`, without a final slash.
    url: String,
    prefix: String,
    folder: Option<PathBuf>,
    timeout: Duration,
}

/// Identifies one write of an object.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tag(String);

#[derive(Debug, Clone)]
pub struct Tagged<T> {
    pub value: T,
    pub tag: Tag,
}

impl Bucket {
    /// Like [`Self::open`], but first asks S3 for the region, unless the settings have it.
    pub async fn connect(settings: &Settings, mut aws: AwsAccess) -> Result<Self, Error> {
        let url = settings.url.as_deref().and_then(|it| Url::parse(it).ok());
        let url = url.filter(|it| it.scheme() == "s3" && settings.region.is_none());
        if let Some(name) = url.as_ref().and_then(Url::host_str) {
            aws.region = s3::region_of(name, &aws).await.or(aws.region);
        }
        Self::open(settings, aws)
    }

    pub fn open(settings: &Settings, aws: AwsAccess) -> Result<Self, Error> {
        let text = settings.url.as_deref().ok_or(Error::Url)?;
        let url = Url::parse(text).map_err(|_| Error::Url)?;
        let failed = |cause| Error::Store { verb: "open", path: text.to_owned(), cause };

        let (store, prefix, folder): (Arc<dyn ObjectStore>, _, _) =
            match (url.scheme(), url.host_str()) {
                ("s3", Some(name)) => {
                    let prefix = Path::from_url_path(url.path()).map_err(|_| Error::Url)?;
                    (
                        Arc::new(s3::client(name, settings, &aws).map_err(failed)?),
                        prefix.into(),
                        None,
                    )
                }
                ("file", None) => {
                    let folder = url.to_file_path().map_err(|()| Error::Url)?;
                    create_private(&folder)?;
                    let store = LocalFileSystem::new_with_prefix(&folder).map_err(failed)?;
                    (Arc::new(store.with_fsync(true)), String::new(), Some(folder))
                }
                _ => return Err(Error::Url),
            };
        let url = text.trim_end_matches('/').to_owned();
        Ok(Self { store, url, prefix, folder, timeout: settings.timeout })
    }

    /// Proves that objects can be written conditionally, read and removed.
    pub async fn probe(&self) -> Result<(), Error> {
        let run = RunId::from(uuid::Uuid::new_v4());
        let key = format!("probe-{run}");
        self.write(&key, Bytes::from_static(b"first"), None, &run).await?;
        let second = self.write(&key, Bytes::from_static(b"second"), None, &run).await;
        self.remove(&key).await?;
        match second {
            Err(Error::Changed(_)) => Ok(()),
            Err(error) => Err(error),
            Ok(_) => {
                let source = "it ignores conditional writes, which tfleet depends on".into();
                Err(self.failure("use", "")(object_store::Error::NotSupported { source }))
            }
        }
    }

    pub(crate) fn url_of(&self, key: &str) -> String {
        format!("{}/{key}", self.url)
    }

    pub(crate) async fn read(&self, key: &str) -> Result<Option<Tagged<Bytes>>, Error> {
        let found = match self.store.get(&self.path(key)?).await {
            // S3 answers 404 for a missing bucket too, which must not pass for an empty one.
            Err(error @ object_store::Error::NotFound { .. })
                if !error.to_string().contains("NoSuchBucket") =>
            {
                return Ok(None);
            }
            found => found.map_err(self.failure("read", key))?,
        };
        let tag = Tag(found.meta.e_tag.clone().unwrap_or_default());
        Ok(Some(Tagged { value: found.bytes().await.map_err(self.failure("read", key))?, tag }))
    }

    /// Writes an object if it is still at `expected`, or with `None` if it is still absent.
    pub(crate) async fn write(
        &self,
        key: &str,
        bytes: Bytes,
        expected: Option<&Tag>,
        run: &RunId,
    ) -> Result<Tag, Error> {
        let mut options = PutOptions::from(match expected {
            _ if cfg!(feature = "unfenced") && key.ends_with(".tfstate") => PutMode::Overwrite,
            Some(Tag(tag)) => {
                PutMode::Update(UpdateVersion { e_tag: Some(tag.clone()), version: None })
            }
            None => PutMode::Create,
        });
        // A file system has no conditional replace, so its writers take turns and compare.
        let _turn = match &self.folder {
            Some(folder) => {
                let turn = self.take_turn(folder.join(key)).await?;
                if let PutMode::Update(_) = options.mode {
                    if self.read(key).await?.map(|current| current.tag).as_ref() != expected {
                        return Err(Error::Changed(self.url_of(key)));
                    }
                    options.mode = PutMode::Overwrite;
                }
                Some(turn)
            }
            None => {
                options
                    .attributes
                    .insert(Attribute::Metadata("tfleet-run".into()), run.to_string().into());
                None
            }
        };

        match self.store.put_opts(&self.path(key)?, bytes.clone().into(), options).await {
            Ok(written) => Ok(Tag(written.e_tag.unwrap_or_default())),
            // The other writer may be an earlier try of this very write, whose answer was lost.
            Err(
                object_store::Error::Precondition { .. }
                | object_store::Error::AlreadyExists { .. },
            ) => {
                let current = self.read(key).await?.filter(|current| current.value == bytes);
                current.map(|current| current.tag).ok_or_else(|| Error::Changed(self.url_of(key)))
            }
            Err(cause) => Err(self.failure("write", key)(cause)),
        }
    }

    /// Writes an object that has only one writer.
    pub(crate) async fn replace(&self, key: &str, bytes: Bytes) -> Result<(), Error> {
        self.store
            .put(&self.path(key)?, bytes.into())
            .await
            .map(drop)
            .map_err(self.failure("write", key))
    }

    pub(crate) async fn tag(&self, key: &str) -> Result<Option<Tag>, Error> {
        match self.store.head(&self.path(key)?).await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            found => {
                Ok(Some(Tag(found.map_err(self.failure("read", key))?.e_tag.unwrap_or_default())))
            }
        }
    }

    pub(crate) async fn remove(&self, key: &str) -> Result<(), Error> {
        match self.store.delete(&self.path(key)?).await {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            removed => removed.map_err(self.failure("remove", key)),
        }
    }

    /// The objects of the stacks under `folder`, each with its key. The logs and the history, which
    /// far outnumber them, sort after every account's id.
    pub(crate) fn list_stacks<'a>(
        &'a self,
        folder: &'a str,
    ) -> Result<impl Stream<Item = Result<(String, ObjectMeta), Error>> + 'a, Error> {
        Ok(self.list(folder)?.try_take_while(|(key, _)| {
            std::future::ready(Ok(!self.lists_in_order() || key.as_str() < "history/"))
        }))
    }

    pub(crate) fn lists_in_order(&self) -> bool {
        self.folder.is_none()
    }

    /// The folders directly under `folder`.
    pub(crate) async fn folders(&self, folder: &str) -> Result<Vec<String>, Error> {
        let found = self.store.list_with_delimiter(Some(&self.path(folder)?)).await;
        let found = found.map_err(self.failure("list", folder))?.common_prefixes;
        Ok(found.iter().map(|path| self.key_of(path)).collect())
    }

    /// The objects under `folder`, each with its key.
    pub(crate) fn list<'a>(
        &'a self,
        folder: &'a str,
    ) -> Result<impl Stream<Item = Result<(String, ObjectMeta), Error>> + 'a, Error> {
        Ok(self.store.list(Some(&self.path(folder)?)).map(move |found| {
            let meta = found.map_err(self.failure("list", folder))?;
            Ok((self.key_of(&meta.location), meta))
        }))
    }

    /// The keys under `folder` that sort after `key`.
    pub(crate) async fn keys_after(&self, folder: &str, key: &str) -> Result<Vec<String>, Error> {
        let found = self.store.list_with_offset(Some(&self.path(folder)?), &self.path(key)?);
        let keys = found.map_ok(|it| self.key_of(&it.location)).try_collect().await;
        keys.map_err(self.failure("list", folder))
    }

    fn key_of(&self, path: &Path) -> String {
        let key = path.as_ref().strip_prefix(&self.prefix).unwrap_or_default();
        key.trim_start_matches('/').to_owned()
    }

    /// Parsed, not built, so that the percent signs of a stack's name are not encoded again.
    fn path(&self, key: &str) -> Result<Path, Error> {
        Path::parse(format!("{}/{key}", self.prefix))
            .map_err(|cause| self.failure("name", key)(cause.into()))
    }

    fn failure(
        &self,
        verb: &'static str,
        key: &str,
    ) -> impl FnOnce(object_store::Error) -> Error + use<> {
        let path = self.url_of(key);
        move |cause| Error::Store { verb, path, cause }
    }

    /// Locks the folder of `file` until the handle is dropped.
    async fn take_turn(&self, mut file: PathBuf) -> Result<File, Error> {
        file.pop();
        create_private(&file)?;
        let locked = async {
            let folder = File::open(&file)?;
            loop {
                match folder.try_lock() {
                    Ok(()) => return Ok(folder),
                    Err(TryLockError::WouldBlock) => {
                        tokio::time::sleep(Duration::from_millis(5)).await
                    }
                    Err(TryLockError::Error(cause)) => return Err(cause),
                }
            }
        };
        let locked = tokio::time::timeout(self.timeout, locked)
            .await
            .unwrap_or_else(|late| Err(late.into()));
        locked.map_err(|cause| Error::Folder { path: file.display().to_string(), cause })
    }
}

/// State holds secrets, so a folder that tfleet makes is for its own user alone.
fn create_private(folder: &std::path::Path) -> Result<(), Error> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(folder);
    created.map_err(|cause| Error::Folder { path: folder.display().to_string(), cause })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn of_writers_to_a_folder_that_saw_the_same_object_exactly_one_wins() {
        let folder = tempfile::tempdir().unwrap();
        let settings = Settings {
            url: Some(format!("file://{}", folder.path().display())),
            ..Settings::default()
        };
        let (bucket, run) =
            (Bucket::open(&settings, AwsAccess::default()).unwrap(), "r".parse().unwrap());

        let mut seen = None;
        for round in 0..3 {
            let write = |writer| {
                bucket.write("a/b", format!("{round} {writer}").into(), seen.as_ref(), &run)
            };
            let outcomes = futures::future::join_all((0..8).map(write)).await;
            assert_eq!(
                outcomes.iter().filter(|outcome| matches!(outcome, Err(Error::Changed(_)))).count(),
                7
            );
            seen = outcomes.into_iter().find_map(Result::ok);
        }
    }
}
