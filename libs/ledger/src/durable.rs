//! Values that belong to no stack, and still have to outlive Redis.
//!
//! A write goes to the ledger, in one step with its event. A worker copies it to the bucket before
//! its next run, and a rebuild brings it back.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use redis::Cmd;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use tfleet_bucket::{Bucket, DurableCopy};
use tfleet_schemas::to_json;

use crate::codec::{decode, parse};
use crate::{Error, Ledger, keys, script};

const UNSAVED: &str = "durable_unsaved";
const COPIES_AT_ONCE: usize = 16;

/// A value as it was read.
#[derive(Debug, Clone)]
pub struct Durable<T> {
    pub name: String,
    /// `None` if there has never been one, or it was removed.
    pub value: Option<T>,
    folder: &'static str,
    stamp: u64,
}

/// A write that takes place only if the value is still as it was read.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct DurableWrite {
    folder: &'static str,
    name: String,
    expected: u64,
    json: String,
}

impl<T: Serialize> Durable<T> {
    /// With `None`, the write removes the value.
    pub fn replace(&self, value: Option<&T>) -> DurableWrite {
        let Self { folder, stamp, .. } = *self;
        DurableWrite { folder, name: self.name.clone(), expected: stamp, json: to_json(&value) }
    }
}

impl DurableWrite {
    /// `None` if it removes the value.
    pub fn value<T: DeserializeOwned>(&self) -> Result<Option<T>, Error> {
        decode(&self.json)
    }

    pub fn set_value<T: Serialize>(&mut self, value: &T) {
        self.json = to_json(value);
    }
}

impl Ledger {
    /// The values with these names, in their order. A folder's name has no space or slash.
    pub async fn durable<T: DeserializeOwned>(
        &self,
        folder: &'static str,
        names: Vec<String>,
    ) -> Result<Vec<Durable<T>>, Error> {
        let reads =
            Vec::from_iter(names.iter().map(|it| Cmd::hget(keys::of("durable", folder), it)));
        let read = |(name, text): (String, Option<String>)| {
            let (stamp, json) = split(text.as_deref())?;
            Ok(Durable { name, value: decode(json)?, folder, stamp })
        };
        names.into_iter().zip(self.each(reads).await?).map(read).collect()
    }

    /// Those of removed values included.
    pub async fn durable_names(&self, folder: &str) -> Result<Vec<String>, Error> {
        let (names,) = self.query(redis::pipe().hkeys(keys::of("durable", folder))).await?;
        Ok(names)
    }

    /// Makes all of the writes or, if one of the values has changed since it was read, none.
    pub async fn write_durable(&self, writes: &[DurableWrite]) -> Result<bool, Error> {
        self.invoke(&script::WRITE_DURABLE, json!({"durable": writes})).await
    }

    /// Copies to the bucket whatever it does not have yet.
    pub async fn save_durable(&self, bucket: &Bucket) -> Result<(), Error> {
        let (unsaved,): (Vec<String>,) =
            self.query(redis::pipe().smembers(keys::single(UNSAVED))).await?;
        let saves = stream::iter(unsaved).map(|member| self.save_one(bucket, member));
        saves.buffer_unordered(COPIES_AT_ONCE).try_collect().await
    }

    /// Takes the bucket's copies where they are newer than the ledger's values.
    pub async fn restore_durable(&self, bucket: &Bucket) -> Result<(), Error> {
        self.merge_durable(&bucket.durable_copies().await?).await
    }

    /// The same for only some values.
    pub async fn restore_durable_named(
        &self,
        bucket: &Bucket,
        folder: &str,
        names: BTreeSet<String>,
    ) -> Result<(), Error> {
        let read = |name: String| async move { bucket.durable_copy(folder, &name).await };
        let copies: Vec<_> =
            stream::iter(names).map(read).buffer_unordered(COPIES_AT_ONCE).try_collect().await?;
        self.merge_durable(&Vec::from_iter(copies.into_iter().flatten())).await
    }

    async fn merge_durable(&self, copies: &[DurableCopy]) -> Result<(), Error> {
        for batch in copies.chunks(COPIES_AT_ONCE) {
            self.invoke::<()>(&script::MERGE_DURABLE, json!({"copies": batch})).await?;
        }
        Ok(())
    }

    async fn save_one(&self, bucket: &Bucket, member: String) -> Result<(), Error> {
        let (folder, name) = member.split_once(' ').unwrap_or_default();
        let (text,): (Option<String>,) =
            self.query(redis::pipe().hget(keys::of("durable", folder), name)).await?;
        let (stamp, json) = split(text.as_deref())?;
        let copy =
            DurableCopy { folder: folder.into(), name: name.into(), stamp, json: json.into() };
        bucket.save_durable(copy.clone()).await?;
        self.merge_durable(&[copy]).await
    }
}

fn split(text: Option<&str>) -> Result<(u64, &str), Error> {
    let (stamp, json) = text.and_then(|it| it.split_once(' ')).unwrap_or(("0", "null"));
    Ok((parse(stamp)?, json))
}
