//! Look-ups in IAM.

use aws_sdk_iam::Client;
use aws_sdk_iam::config::http::HttpResponse;
use aws_sdk_iam::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_iam::types::AttachedPolicy;
use tfleet_render::Identity;
use tfleet_schemas::Reason;

use super::failure;
use crate::Failure;

/// The provider's import id for the object, if it exists.
///
/// No list is paged: IAM's quotas keep groups and attached policies well below one page of 100.
pub(super) async fn find(iam: &Client, identity: &Identity) -> Result<Option<String>, Failure> {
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
        Identity::Membership { user, group } => {
            let groups = found(iam.list_groups_for_user().user_name(user).send().await)?;
            let member = groups
                .is_some_and(|list| list.groups().iter().any(|each| each.group_name() == group));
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
            let list = found(iam.list_attached_group_policies().group_name(group).send().await)?;
            (
                list.is_some_and(|list| lists(list.attached_policies(), policy_arn)),
                format!("{group}/{policy_arn}"),
            )
        }
        Identity::Zone { .. } | Identity::Record { .. } => return Ok(None),
    };
    Ok(exists.then_some(id))
}

fn found<T, E: ProvideErrorMetadata>(
    answer: Result<T, SdkError<E, HttpResponse>>,
) -> Result<Option<T>, Failure> {
    match answer {
        Ok(output) => Ok(Some(output)),
        Err(error) if error.code() == Some("NoSuchEntity") => Ok(None),
        Err(error) => Err(failure("look in IAM", Reason::BadCredentials, &error)),
    }
}
