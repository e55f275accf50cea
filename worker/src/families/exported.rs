//! What `tfleet export` finds in AWS.

use std::collections::BTreeMap;

use serde_json::Value;
use tfleet_bucket::Manifest;
use tfleet_schemas::{ResourceKey, StackRef};

use crate::error::Failure;
use crate::workspace::Workspace;

/// What tfleet has already. An export leaves it out: it could not say what only its own file says,
/// such as an expiry or a key, and so sending it would take those away.
#[derive(Debug, Default)]
pub struct Managed(pub(super) BTreeMap<StackRef, Manifest>);

#[derive(Debug, Default)]
pub struct Export {
    pub resources: Vec<Exported>,
    /// What no resource can express, each with the reason.
    pub left_out: Vec<String>,
}

#[derive(Debug)]
pub struct Exported {
    /// A resource that has not been validated yet.
    pub document: Value,
    /// What it has in AWS that the document cannot express, or what sending it would change.
    pub comments: Vec<String>,
}

impl Workspace {
    /// The IAM and the attachments of every account.
    pub async fn managed(&self) -> Result<Managed, Failure> {
        let mut stacks = self.stacks(None).await?;
        stacks.retain(|it| ["iam", "tgw"].contains(&it.stack.family()));
        let all = self.try_manifests(stacks).await?.into_iter();
        Ok(Managed(all.map(|(stack, it)| Ok((stack, it?))).collect::<Result<_, Failure>>()?))
    }
}

impl Managed {
    /// The resources that have objects which tfleet has made or adopted, each with its stack.
    pub(super) fn resources(&self) -> impl Iterator<Item = (&StackRef, &ResourceKey)> {
        self.0.iter().flat_map(|(stack, manifest)| {
            manifest.objects.values().filter(|it| it.ours).map(move |it| (stack, &it.resource))
        })
    }
}
