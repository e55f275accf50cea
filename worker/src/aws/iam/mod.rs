//! Calls to IAM.
//!
//! Only lists of users are paged: IAM's quotas keep all the others well below one page of 100.

mod keys;
mod strip;

use aws_sdk_iam::Client;
use aws_sdk_iam::config::http::HttpResponse;
use aws_sdk_iam::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_iam::types::AttachedPolicy;
use tfleet_render::Identity;
use tfleet_schemas::Reason;

use super::{Access, failure};
use crate::Failure;

pub(crate) struct Iam(Client);

impl Access {
    pub(crate) async fn iam(&self) -> Result<Iam, Failure> {
        Ok(Iam(Client::new(&self.sdk_config().await?)))
    }
}

impl Iam {
    /// The provider's import id for the object, if it exists.
    pub(crate) async fn find(&self, identity: &Identity) -> Result<Option<String>, Failure> {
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
}

/// `None` if there is no such thing.
fn found<T, E: ProvideErrorMetadata>(
    answer: Result<T, SdkError<E, HttpResponse>>,
) -> Result<Option<T>, Failure> {
    match answer {
        Ok(output) => Ok(Some(output)),
        Err(error) if error.code() == Some("NoSuchEntity") => Ok(None),
        Err(error) => Err(failure("answer a call to IAM", Reason::BadCredentials, &error)),
    }
}
