//! Taking from a user or group all that would keep IAM from deleting it.
//!
//! The provider's `force_destroy` counts only if it was applied before the deletion, which for a
//! user that is being adopted would be a change. It does not exist for groups.

use super::{Iam, found};
use crate::Failure;

impl Iam {
    pub(crate) async fn strip_user(&self, user: &str) -> Result<(), Failure> {
        let iam = &self.0;
        // What lets someone in goes first.
        self.delete_password(user).await?;
        for key in self.keys(user).await?.keys() {
            self.delete_key(user, key).await?;
        }
        for device in
            all(found(iam.list_mfa_devices().user_name(user).send().await)?, |it| it.mfa_devices)
        {
            let serial = &device.serial_number;
            found(iam.deactivate_mfa_device().user_name(user).serial_number(serial).send().await)?;
            if serial.contains(":mfa/") {
                found(iam.delete_virtual_mfa_device().serial_number(serial).send().await)?;
            }
        }
        for name in
            all(found(iam.list_user_policies().user_name(user).send().await)?, |it| it.policy_names)
        {
            found(iam.delete_user_policy().user_name(user).policy_name(name).send().await)?;
        }
        let attached = found(iam.list_attached_user_policies().user_name(user).send().await)?;
        for policy in all(attached, |it| it.attached_policies.unwrap_or_default()) {
            found(
                iam.detach_user_policy()
                    .user_name(user)
                    .set_policy_arn(policy.policy_arn)
                    .send()
                    .await,
            )?;
        }
        for group in
            all(found(iam.list_groups_for_user().user_name(user).send().await)?, |it| it.groups)
        {
            found(
                iam.remove_user_from_group()
                    .user_name(user)
                    .group_name(group.group_name)
                    .send()
                    .await,
            )?;
        }
        for one in all(found(iam.list_signing_certificates().user_name(user).send().await)?, |it| {
            it.certificates
        }) {
            found(
                iam.delete_signing_certificate()
                    .user_name(user)
                    .certificate_id(one.certificate_id)
                    .send()
                    .await,
            )?;
        }
        let ssh_keys = found(iam.list_ssh_public_keys().user_name(user).send().await)?;
        for key in all(ssh_keys, |it| it.ssh_public_keys.unwrap_or_default()) {
            found(
                iam.delete_ssh_public_key()
                    .user_name(user)
                    .ssh_public_key_id(key.ssh_public_key_id)
                    .send()
                    .await,
            )?;
        }
        let logins = found(iam.list_service_specific_credentials().user_name(user).send().await)?;
        for login in all(logins, |it| it.service_specific_credentials.unwrap_or_default()) {
            let call = iam.delete_service_specific_credential().user_name(user);
            found(
                call.service_specific_credential_id(login.service_specific_credential_id)
                    .send()
                    .await,
            )?;
        }
        Ok(())
    }

    pub(crate) async fn strip_group(&self, group: &str) -> Result<(), Failure> {
        let iam = &self.0;
        let members =
            iam.get_group().group_name(group).into_paginator().items().send().try_collect().await;
        for user in found(members)?.unwrap_or_default() {
            found(
                iam.remove_user_from_group()
                    .group_name(group)
                    .user_name(user.user_name)
                    .send()
                    .await,
            )?;
        }
        for name in all(found(iam.list_group_policies().group_name(group).send().await)?, |it| {
            it.policy_names
        }) {
            found(iam.delete_group_policy().group_name(group).policy_name(name).send().await)?;
        }
        let attached = found(iam.list_attached_group_policies().group_name(group).send().await)?;
        for policy in all(attached, |it| it.attached_policies.unwrap_or_default()) {
            found(
                iam.detach_group_policy()
                    .group_name(group)
                    .set_policy_arn(policy.policy_arn)
                    .send()
                    .await,
            )?;
        }
        Ok(())
    }
}

fn all<L, T>(listing: Option<L>, items: impl FnOnce(L) -> Vec<T>) -> Vec<T> {
    listing.map(items).unwrap_or_default()
}
