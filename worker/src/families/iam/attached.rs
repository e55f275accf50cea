//! The things that a user or a group has, each of which keeps IAM from deleting it.

use aws_sdk_iam::Client;
use serde_json::{Value, json};
use tfleet_schemas::Address;
use tfleet_terraform::State;

use super::client::{Iam, found};
use crate::error::Failure;

/// A user or a group, by name.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Entity {
    User(String),
    Group(String),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Attached {
    pub(super) to: Entity,
    pub(super) kind: AttachedKind,
    /// What IAM calls it: a name, an id or an ARN. A password has none.
    pub(super) id: String,
}

/// In the order of their removal: what lets someone sign in goes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum AttachedKind {
    Password,
    AccessKey,
    MfaDevice,
    InlinePolicy,
    ManagedPolicy,
    /// Its id is the group's name for a user, and the user's name for a group.
    Membership,
    SigningCertificate,
    SshKey,
    ServiceCredential,
}

use AttachedKind::*;

impl Entity {
    pub(super) fn name(&self) -> &str {
        let (Self::User(name) | Self::Group(name)) = self;
        name
    }

    /// The user or the group at an address of the state.
    pub(super) fn at(address: &Address, state: &State) -> Option<Self> {
        let name = state.id_of(address)?.to_owned();
        match address.resource_type() {
            "aws_iam_user" => Some(Self::User(name)),
            "aws_iam_group" => Some(Self::Group(name)),
            _ => None,
        }
    }

    pub(super) fn kinds(&self) -> &'static [AttachedKind] {
        match self {
            Self::Group(_) => &[InlinePolicy, ManagedPolicy, Membership],
            Self::User(_) => &[
                Password,
                AccessKey,
                MfaDevice,
                InlinePolicy,
                ManagedPolicy,
                Membership,
                SigningCertificate,
                SshKey,
                ServiceCredential,
            ],
        }
    }

    /// The ids of what it has of one kind.
    pub(super) async fn list(&self, iam: &Iam, kind: AttachedKind) -> Result<Vec<String>, Failure> {
        macro_rules! ids {
            ($call:expr, $items:ident, $id:expr) => {{
                let answer = found($call.send().await)?;
                answer.iter().flat_map(|it| it.$items()).map($id).map(str::to_owned).collect()
            }};
        }
        let client = &iam.0;
        Ok(match (self, kind) {
            (Self::Group(group), InlinePolicy) => {
                ids!(client.list_group_policies().group_name(group), policy_names, String::as_str)
            }
            (Self::Group(group), ManagedPolicy) => {
                let call = client.list_attached_group_policies().group_name(group);
                ids!(call, attached_policies, |it| it.policy_arn().unwrap_or_default())
            }
            (Self::Group(group), _) => {
                let pages = client.get_group().group_name(group).into_paginator();
                let members = found(pages.items().send().try_collect().await)?;
                members.into_iter().flatten().map(|user| user.user_name).collect()
            }
            (Self::User(user), Password) => {
                let profile = found(client.get_login_profile().user_name(user).send().await)?;
                Vec::from_iter(profile.map(|_| String::new()))
            }
            (Self::User(user), AccessKey) => iam.keys(user).await?.into_keys().collect(),
            (Self::User(user), MfaDevice) => {
                ids!(client.list_mfa_devices().user_name(user), mfa_devices, |it| it
                    .serial_number())
            }
            (Self::User(user), InlinePolicy) => {
                ids!(client.list_user_policies().user_name(user), policy_names, String::as_str)
            }
            (Self::User(user), ManagedPolicy) => {
                let call = client.list_attached_user_policies().user_name(user);
                ids!(call, attached_policies, |it| it.policy_arn().unwrap_or_default())
            }
            (Self::User(user), Membership) => {
                ids!(client.list_groups_for_user().user_name(user), groups, |it| it.group_name())
            }
            (Self::User(user), SigningCertificate) => {
                let call = client.list_signing_certificates().user_name(user);
                ids!(call, certificates, |it| it.certificate_id())
            }
            (Self::User(user), SshKey) => {
                let call = client.list_ssh_public_keys().user_name(user);
                ids!(call, ssh_public_keys, |it| it.ssh_public_key_id())
            }
            (Self::User(user), ServiceCredential) => {
                let call = client.list_service_specific_credentials().user_name(user);
                ids!(call, service_specific_credentials, |it| it.service_specific_credential_id())
            }
        })
    }
}

impl Attached {
    /// What an object of the state stands for. A membership is given as its user's.
    pub(super) fn at(address: &Address, state: &State) -> Option<Self> {
        let text = |name| state.attribute::<String>(address, name);
        let to = text("user").map(Entity::User).or_else(|| text("group").map(Entity::Group))?;
        let (kind, id) = match address.resource_type() {
            "aws_iam_user_login_profile" => (Password, String::new()),
            "aws_iam_access_key" => (AccessKey, text("id")?),
            "aws_iam_user_policy" | "aws_iam_group_policy" => (InlinePolicy, text("name")?),
            "aws_iam_user_group_membership" => {
                (Membership, state.attribute::<Vec<String>>(address, "groups")?.pop()?)
            }
            _ => (ManagedPolicy, text("policy_arn")?),
        };
        Some(Self { to, kind, id })
    }

    /// Where plans show it. Equal things have equal addresses, whatever their letter case, and a
    /// membership has the same from either side. No object of a state has such an address.
    pub(super) fn address(&self) -> Address {
        let (name, id) = (self.to.name().to_lowercase(), &self.id);
        let noun = if let Entity::User(_) = self.to { "user" } else { "group" };
        let (resource_type, key) = match self.kind {
            Membership => {
                let other = id.to_lowercase();
                let (user, group) = if noun == "user" { (name, other) } else { (other, name) };
                return Address::new(
                    "aws_iam_user_group_membership",
                    &format!("{user}[{group:?}]"),
                );
            }
            AccessKey => return Address::new("aws_iam_access_key", id),
            Password => ("user_login_profile".to_owned(), "password".to_owned()),
            InlinePolicy => (format!("{noun}_policy"), id.to_lowercase()),
            ManagedPolicy => (format!("{noun}_policy_attachment"), id.to_lowercase()),
            MfaDevice => ("virtual_mfa_device".to_owned(), id.clone()),
            SigningCertificate => ("signing_certificate".to_owned(), id.clone()),
            SshKey => ("user_ssh_key".to_owned(), id.clone()),
            ServiceCredential => ("service_specific_credential".to_owned(), id.clone()),
        };
        Address::new(&format!("aws_iam_{resource_type}"), &format!("{name}[{key:?}]"))
    }

    /// As plans and the policy show it.
    pub(super) fn describe(&self) -> Value {
        match &self.to {
            Entity::User(user) => json!({"user": user, "id": self.id}),
            Entity::Group(group) => json!({"group": group, "id": self.id}),
        }
    }

    /// What is gone already counts as removed.
    pub(super) async fn remove(&self, iam: &Client) -> Result<(), Failure> {
        macro_rules! send {
            ($call:expr) => {
                found($call.send().await).map(drop)
            };
        }
        let id = &self.id;
        match (&self.to, self.kind) {
            (Entity::Group(group), InlinePolicy) => {
                send!(iam.delete_group_policy().group_name(group).policy_name(id))
            }
            (Entity::Group(group), ManagedPolicy) => {
                send!(iam.detach_group_policy().group_name(group).policy_arn(id))
            }
            (Entity::Group(group), _) => {
                send!(iam.remove_user_from_group().group_name(group).user_name(id))
            }
            (Entity::User(user), Password) => send!(iam.delete_login_profile().user_name(user)),
            (Entity::User(user), AccessKey) => {
                send!(iam.delete_access_key().user_name(user).access_key_id(id))
            }
            (Entity::User(user), MfaDevice) => {
                send!(iam.deactivate_mfa_device().user_name(user).serial_number(id))?;
                match id.contains(":mfa/") {
                    true => send!(iam.delete_virtual_mfa_device().serial_number(id)),
                    false => Ok(()),
                }
            }
            (Entity::User(user), InlinePolicy) => {
                send!(iam.delete_user_policy().user_name(user).policy_name(id))
            }
            (Entity::User(user), ManagedPolicy) => {
                send!(iam.detach_user_policy().user_name(user).policy_arn(id))
            }
            (Entity::User(user), Membership) => {
                send!(iam.remove_user_from_group().user_name(user).group_name(id))
            }
            (Entity::User(user), SigningCertificate) => {
                send!(iam.delete_signing_certificate().user_name(user).certificate_id(id))
            }
            (Entity::User(user), SshKey) => {
                send!(iam.delete_ssh_public_key().user_name(user).ssh_public_key_id(id))
            }
            (Entity::User(user), ServiceCredential) => {
                let call = iam.delete_service_specific_credential().user_name(user);
                send!(call.service_specific_credential_id(id))
            }
        }
    }
}
