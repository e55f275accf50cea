//! The changes that tfleet makes in IAM itself.

use std::collections::BTreeSet;

use async_trait::async_trait;
use aws_sdk_iam::Client;
use aws_sdk_iam::types::StatusType;
use tfleet_schemas::{Action, Change};

use super::attached::Attached;
use super::client::found;
use crate::error::Failure;
use crate::families::family::{DirectCall, DirectChange, DirectWrite, StackView, Stage};
use crate::guard::{Cause, Owner, Permitted, PlannedChange};

#[derive(Debug, Clone)]
pub(super) enum IamWrite {
    Remove(Attached),
    DeactivateKey(Attached),
}

/// The write behind each direct change of a plan, in the order in which they are to be made.
#[derive(Debug, Default)]
pub(super) struct PlannedWrites(Vec<(Change, IamWrite)>);

impl PlannedWrites {
    pub(super) fn plan(&mut self, write: IamWrite, owner: Owner, cause: Cause) -> DirectChange {
        let (action, thing) = match &write {
            IamWrite::Remove(thing) => (Action::Delete, thing),
            IamWrite::DeactivateKey(key) => (Action::Update, key),
        };
        let (change, before) = (Change { address: thing.address(), action }, thing.describe());
        self.0.push((change.clone(), write));
        DirectChange { planned: PlannedChange::new(change, owner, cause), before }
    }

    pub(super) fn stages<'a>(
        &'a self,
        permitted: &'a [&PlannedChange],
    ) -> impl Iterator<Item = Stage> {
        let permitted: BTreeSet<_> = permitted.iter().map(|it| &it.change).collect();
        self.0.iter().filter(move |(change, _)| permitted.contains(change)).map(
            |(change, write)| {
                let (changes, call) = (vec![change.clone()], Box::new(write.clone()));
                Stage::Direct(DirectWrite { changes, completes: true, call })
            },
        )
    }
}

#[async_trait]
impl DirectCall for IamWrite {
    async fn call(
        &self,
        view: StackView<'_>,
        permitted: &Permitted,
    ) -> Result<Option<String>, Failure> {
        let iam: Client = view.cx.aws.writer(None, permitted, view.cx.request.mode).await?;
        match self {
            Self::Remove(thing) => thing.remove(&iam).await,
            Self::DeactivateKey(Attached { to, id, .. }) => {
                let call = iam.update_access_key().user_name(&to.name).access_key_id(id);
                found(call.status(StatusType::Inactive).send().await).map(drop)
            }
        }?;
        Ok(None)
    }
}
