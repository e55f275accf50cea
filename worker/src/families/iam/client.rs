//! Look-ups of single things in IAM. Every list is read to its last page: IAM may end a page early.

use std::collections::BTreeMap;
use std::time::Duration;

use aws_sdk_iam::Client;
use aws_sdk_iam::config::http::HttpResponse;
use aws_sdk_iam::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_iam::types::{PolicyScopeType, StatusType};
use futures::{StreamExt, TryStreamExt, stream};
use tfleet_render::{Entity, EntityKind};
use tfleet_schemas::{ManagedPolicy, PasswordRules, Region};

use super::details::Details;
use crate::aws::{AccountClient, optional};
use crate::error::Failure;

const CALLS_AT_ONCE: usize = 8;
/// Before each further look for something that IAM may not be showing yet.
const PAUSES: [Duration; 3] =
    [Duration::from_millis(500), Duration::from_secs(1), Duration::from_millis(1500)];

/// All the items of a list, which is empty if what it belongs to does not exist.
macro_rules! items {
    ($call:expr) => {
        found($call.into_paginator().items().send().try_collect().await)?.unwrap_or_default()
    };
}
pub(super) use items;

/// An account's IAM, for reading.
pub(super) struct Iam(pub(super) Client);

impl Iam {
    pub(super) async fn of(account: &AccountClient) -> Result<Self, Failure> {
        account.reader(None).await.map(Self)
    }

    /// Without its grants.
    pub(super) async fn entity(&self, entity: &Entity) -> Result<Option<Details>, Failure> {
        let (iam, name) = (&self.0, &entity.name);
        Ok(match entity.kind {
            EntityKind::User => found(iam.get_user().user_name(name).send().await)?
                .and_then(|it| it.user.map(Details::from)),
            EntityKind::Group => found(iam.get_group().group_name(name).max_items(1).send().await)?
                .and_then(|it| it.group.map(Details::from)),
            EntityKind::Role => found(iam.get_role().role_name(name).send().await)?
                .and_then(|it| it.role.map(Details::from)),
        })
    }

    /// IAM's own spelling of the ARN of the policy that has this name, whatever its path.
    pub(super) async fn policy_arn(
        &self,
        policy: &ManagedPolicy,
        region: &Region,
    ) -> Result<Option<String>, Failure> {
        let arn = policy.arn(region);
        let answer = found(self.0.get_policy().policy_arn(&arn).send().await)?;
        if let Some(live) = answer.and_then(|it| it.policy) {
            // The answer's own ARN may repeat the question's.
            let (prefix, _) = arn.split_once(":policy/").unwrap_or_default();
            let (path, name) =
                (live.path().unwrap_or("/"), live.policy_name().unwrap_or(policy.name()));
            return Ok(Some(format!("{prefix}:policy{path}{name}")));
        }
        let scope = policy.owner().map_or(PolicyScopeType::Aws, |_| PolicyScopeType::Local);
        let all = items!(self.0.list_policies().scope(scope).max_items(1000));
        let is_named = |name: &str| name.eq_ignore_ascii_case(policy.name());
        Ok(all.into_iter().find(|it| it.policy_name().is_some_and(is_named)).and_then(|it| it.arn))
    }

    pub(super) async fn password_rules(&self) -> Result<PasswordRules, Failure> {
        let answer = found(self.0.get_account_password_policy().send().await)?;
        let rules = answer.and_then(|it| it.password_policy).map(|it| PasswordRules {
            minimum_length: it.minimum_password_length.unwrap_or_default().unsigned_abs().into(),
            allows_change: it.allow_users_to_change_password,
        });
        Ok(rules.unwrap_or_default())
    }

    /// The ids of a user's keys, each with whether it is active.
    pub(super) async fn keys(&self, user: &str) -> Result<BTreeMap<String, bool>, Failure> {
        let keys = items!(self.0.list_access_keys().user_name(user)).into_iter();
        Ok(keys
            .filter_map(|key| Some((key.access_key_id?, key.status? == StatusType::Active)))
            .collect())
    }

    /// The user whose key this is, and whether the key is active.
    pub(super) async fn user_of_key(&self, key: &str) -> Result<Option<(String, bool)>, Failure> {
        let candidates = match self.0.get_access_key_last_used().access_key_id(key).send().await {
            // IAM also answers AccessDenied for a key that does not exist. Taking a live key for
            // a deleted one would leave it in use, so every user's keys are listed.
            Err(error) if error.code() == Some("AccessDenied") => {
                items!(self.0.list_users()).into_iter().map(|user| user.user_name).collect()
            }
            answer => Vec::from_iter(found(answer)?.and_then(|used| used.user_name)),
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
}

/// `None` if there is no such thing.
pub(super) fn found<T, E: ProvideErrorMetadata + std::error::Error + 'static>(
    answer: Result<T, SdkError<E, HttpResponse>>,
) -> Result<Option<T>, Failure> {
    optional("answer a call to IAM", "NoSuchEntity", answer)
}

/// `None` if IAM refuses to tell, for an answer that a run can do without.
pub(super) fn if_allowed<T>(answer: Result<T, Failure>) -> Result<Option<T>, Failure> {
    match answer {
        Err(failure) if failure.transient => Err(failure),
        answer => {
            Ok(answer.inspect_err(|error| tracing::warn!(%error, "a look-up is left out")).ok())
        }
    }
}

/// The answers to several questions, in their order.
pub(super) async fn ask_all<T>(
    questions: Vec<impl Future<Output = Result<T, Failure>>>,
) -> Result<Vec<T>, Failure> {
    stream::iter(questions).buffered(CALLS_AT_ONCE).try_collect().await
}

/// Looks until something is found, or for a few seconds. IAM is only eventually consistent, so one
/// look that finds nothing proves nothing.
pub(super) async fn look_patiently<T, F: Future<Output = Result<Option<T>, Failure>>>(
    look: impl Fn() -> F,
) -> Result<Option<T>, Failure> {
    for pause in PAUSES {
        if let Some(found) = look().await? {
            return Ok(Some(found));
        }
        tokio::time::sleep(pause).await;
    }
    look().await
}
