//! Look-ups in IAM.
//!
//! Only lists of users are paged: IAM's quotas keep all the others well below one page of 100.

use std::collections::BTreeMap;

use aws_sdk_iam::Client;
use aws_sdk_iam::config::http::HttpResponse;
use aws_sdk_iam::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_iam::types::{AttachedPolicy, StatusType};
use tfleet_render::Identity;

use crate::aws::{AccountClient, optional};
use crate::error::Failure;

/// An account's IAM, for reading.
pub(super) struct Iam(pub(super) Client);

impl Iam {
    pub(super) async fn of(account: &AccountClient) -> Result<Self, Failure> {
        account.reader(None).await.map(Self)
    }

    /// The provider's import id for the object, if it exists.
    pub(super) async fn find(&self, identity: &Identity) -> Result<Option<String>, Failure> {
        let iam = &self.0;
        let lists = |policies: &[AttachedPolicy], arn: &str| {
            policies.iter().any(|policy| policy.policy_arn() == Some(arn))
        };
        let (exists, id) = match identity {
            Identity::User { name } => {
                (found(iam.get_user().user_name(name).send().await)?.is_some(), name.clone())
            }
            Identity::Group { name } => {
                (found(iam.get_group().group_name(name).send().await)?.is_some(), name.clone())
            }
            Identity::Password { user } => (
                found(iam.get_login_profile().user_name(user).send().await)?.is_some(),
                user.clone(),
            ),
            Identity::Membership { user, group } => {
                let groups = found(iam.list_groups_for_user().user_name(user).send().await)?;
                let member = groups.is_some_and(|list| {
                    list.groups().iter().any(|each| each.group_name() == group)
                });
                (member, format!("{user}/{group}"))
            }
            Identity::UserPolicy { user, name } => {
                let policy =
                    found(iam.get_user_policy().user_name(user).policy_name(name).send().await)?;
                (policy.is_some(), format!("{user}:{name}"))
            }
            Identity::GroupPolicy { group, name } => {
                let policy =
                    found(iam.get_group_policy().group_name(group).policy_name(name).send().await)?;
                (policy.is_some(), format!("{group}:{name}"))
            }
            Identity::UserAttachment { user, policy_arn } => {
                let list = found(iam.list_attached_user_policies().user_name(user).send().await)?;
                (
                    list.is_some_and(|list| lists(list.attached_policies(), policy_arn)),
                    format!("{user}/{policy_arn}"),
                )
            }
            Identity::GroupAttachment { group, policy_arn } => {
                let list =
                    found(iam.list_attached_group_policies().group_name(group).send().await)?;
                (
                    list.is_some_and(|list| lists(list.attached_policies(), policy_arn)),
                    format!("{group}/{policy_arn}"),
                )
            }
            // A key's label is not kept in IAM, and a key whose secret is unknown is of no use.
            _ => return Ok(None),
        };
        Ok(exists.then_some(id))
    }

    /// The ids of a user's keys, each with whether it is active.
    pub(super) async fn keys(&self, user: &str) -> Result<BTreeMap<String, bool>, Failure> {
        let listed = found(self.0.list_access_keys().user_name(user).send().await)?;
        let keys = listed.into_iter().flat_map(|listed| listed.access_key_metadata);
        Ok(keys
            .filter_map(|key| Some((key.access_key_id?, key.status? == StatusType::Active)))
            .collect())
    }

    /// The user whose key this is, and whether the key is active.
    pub(super) async fn user_of_key(&self, key: &str) -> Result<Option<(String, bool)>, Failure> {
        let candidates = match self.0.get_access_key_last_used().access_key_id(key).send().await {
            // IAM also answers AccessDenied for a key that does not exist. Taking a live key for
            // a deleted one would leave it in use, so every user's keys are listed.
            Err(error) if error.code() == Some("AccessDenied") => self.users().await?,
            answer => found(answer)?.and_then(|used| used.user_name).into_iter().collect(),
        };
        for user in candidates {
            if let Some(active) = self.keys(&user).await?.remove(key) {
                return Ok(Some((user, active)));
            }
        }
        Ok(None)
    }

    pub(super) async fn was_used(&self, key: &str) -> Result<bool, Failure> {
        let answer = found(self.0.get_access_key_last_used().access_key_id(key).send().await)?;
        Ok(answer.and_then(|answer| answer.access_key_last_used?.last_used_date).is_some())
    }

    async fn users(&self) -> Result<Vec<String>, Failure> {
        let users = found(self.0.list_users().into_paginator().items().send().try_collect().await)?;
        Ok(users.into_iter().flatten().map(|user| user.user_name).collect())
    }
}

/// `None` if there is no such thing.
pub(super) fn found<T, E: ProvideErrorMetadata + std::error::Error + 'static>(
    answer: Result<T, SdkError<E, HttpResponse>>,
) -> Result<Option<T>, Failure> {
    optional("answer a call to IAM", "NoSuchEntity", answer)
}
