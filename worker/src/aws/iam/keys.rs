//! Access keys and passwords.

use std::collections::BTreeMap;

use aws_sdk_iam::error::ProvideErrorMetadata;
use aws_sdk_iam::types::StatusType;

use super::{Iam, found};
use crate::Failure;

impl Iam {
    /// The ids of a user's keys, each with whether it is active.
    pub(crate) async fn keys(&self, user: &str) -> Result<BTreeMap<String, bool>, Failure> {
        let listed = found(self.0.list_access_keys().user_name(user).send().await)?;
        let keys = listed.into_iter().flat_map(|listed| listed.access_key_metadata);
        Ok(keys
            .filter_map(|key| Some((key.access_key_id?, key.status? == StatusType::Active)))
            .collect())
    }

    /// The user whose key this is, and whether the key is active.
    pub(crate) async fn holder(&self, key: &str) -> Result<Option<(String, bool)>, Failure> {
        let candidates = match self.0.get_access_key_last_used().access_key_id(key).send().await {
            // IAM says this of a key that does not exist, too. To take one that does for gone would
            // leave it in use, so every user is asked.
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

    pub(crate) async fn was_used(&self, key: &str) -> Result<bool, Failure> {
        let answer = found(self.0.get_access_key_last_used().access_key_id(key).send().await)?;
        Ok(answer.and_then(|answer| answer.access_key_last_used?.last_used_date).is_some())
    }

    pub(crate) async fn deactivate_key(&self, user: &str, key: &str) -> Result<(), Failure> {
        let call = self
            .0
            .update_access_key()
            .user_name(user)
            .access_key_id(key)
            .status(StatusType::Inactive);
        found(call.send().await).map(drop)
    }

    pub(crate) async fn delete_key(&self, user: &str, key: &str) -> Result<(), Failure> {
        found(self.0.delete_access_key().user_name(user).access_key_id(key).send().await).map(drop)
    }

    pub(crate) async fn delete_password(&self, user: &str) -> Result<(), Failure> {
        found(self.0.delete_login_profile().user_name(user).send().await).map(drop)
    }

    async fn users(&self) -> Result<Vec<String>, Failure> {
        let users = found(self.0.list_users().into_paginator().items().send().try_collect().await)?;
        Ok(users.into_iter().flatten().map(|user| user.user_name).collect())
    }
}
