//! The things that a user, a group or a role has, each of which keeps IAM from deleting it.

use std::fmt;

use aws_sdk_iam::Client;
use serde_json::{Value, json};
use tfleet_render::EntityKind::{self, Group, Role, User};
use tfleet_render::{Entity, Identity};
use tfleet_schemas::Address;
use tfleet_terraform::State;

use super::client::{Iam, found, items};
use super::details::Details;
use crate::error::Failure;

pub(super) const MEMBERSHIP: &str = "aws_iam_user_group_membership";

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
    InstanceProfile,
}

use AttachedKind::*;

/// The user, group or role at an address of the state.
pub(super) fn entity_at(address: &Address, state: &State) -> Option<Entity> {
    let noun = address.resource_type().strip_prefix("aws_iam_")?;
    let kind = EntityKind::ALL.into_iter().find(|it| it.noun() == noun)?;
    Some(kind.named(state.id_of(address)?))
}

impl AttachedKind {
    pub(super) fn all_of(entity: &Entity) -> &'static [Self] {
        match entity.kind {
            Group => &[InlinePolicy, ManagedPolicy, Membership],
            Role => &[InlinePolicy, ManagedPolicy, InstanceProfile],
            User => &[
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

    pub(super) fn of(self, entity: &Entity, id: impl ToString) -> Attached {
        Attached { to: entity.clone(), kind: self, id: id.to_string() }
    }
}

impl Iam {
    /// The ids of what an entity has of one kind.
    pub(super) async fn list(
        &self,
        of: &Entity,
        kind: AttachedKind,
    ) -> Result<Vec<String>, Failure> {
        macro_rules! ids {
            ($call:expr, $field:ident) => {
                items!($call).into_iter().filter_map(|it| Option::from(it.$field)).collect()
            };
        }
        let (iam, name) = (&self.0, &of.name);
        Ok(match (of.kind, kind) {
            (User, InlinePolicy) => items!(iam.list_user_policies().user_name(name)),
            (Group, InlinePolicy) => items!(iam.list_group_policies().group_name(name)),
            (Role, InlinePolicy) => items!(iam.list_role_policies().role_name(name)),
            (User, ManagedPolicy) => {
                ids!(iam.list_attached_user_policies().user_name(name), policy_arn)
            }
            (Group, ManagedPolicy) => {
                ids!(iam.list_attached_group_policies().group_name(name), policy_arn)
            }
            (Role, ManagedPolicy) => {
                ids!(iam.list_attached_role_policies().role_name(name), policy_arn)
            }
            (Group, Membership) => ids!(iam.get_group().group_name(name), user_name),
            (_, Membership) => ids!(iam.list_groups_for_user().user_name(name), group_name),
            (_, InstanceProfile) => {
                ids!(iam.list_instance_profiles_for_role().role_name(name), instance_profile_name)
            }
            (_, Password) => {
                let profile = found(iam.get_login_profile().user_name(name).send().await)?;
                Vec::from_iter(profile.map(|_| String::new()))
            }
            (_, AccessKey) => self.keys(name).await?.into_keys().collect(),
            (_, MfaDevice) => ids!(iam.list_mfa_devices().user_name(name), serial_number),
            (_, SigningCertificate) => {
                ids!(iam.list_signing_certificates().user_name(name), certificate_id)
            }
            (_, SshKey) => ids!(iam.list_ssh_public_keys().user_name(name), ssh_public_key_id),
            (_, ServiceCredential) => self.service_credentials(name).await?,
        })
    }

    /// The SDK has no paginator for these.
    async fn service_credentials(&self, user: &str) -> Result<Vec<String>, Failure> {
        let (mut ids, mut marker) = (Vec::new(), None);
        loop {
            let call = self.0.list_service_specific_credentials().user_name(user);
            let Some(page) = found(call.set_marker(marker).send().await)? else { return Ok(ids) };
            let listed = page.service_specific_credentials.into_iter().flatten();
            ids.extend(listed.map(|it| it.service_specific_credential_id));
            marker = page.marker;
            if !page.is_truncated || marker.is_none() {
                return Ok(ids);
            }
        }
    }

    /// Whether the provider would find it. That compares ARNs and groups' names exactly.
    pub(super) async fn has(&self, Attached { to, kind, id }: &Attached) -> Result<bool, Failure> {
        let is_same =
            |it: &String| it == id || (*kind == InlinePolicy && it.eq_ignore_ascii_case(id));
        Ok(self.list(to, *kind).await?.iter().any(is_same))
    }
}

impl Details {
    /// Its policies and memberships.
    pub(super) fn attached(&self) -> impl Iterator<Item = Attached> {
        let (entity, grants) = (&self.entity, &self.grants);
        let inline = grants.inline.keys().map(|it| InlinePolicy.of(entity, it));
        let managed = grants.managed.iter().map(|it| ManagedPolicy.of(entity, it));
        inline.chain(managed).chain(grants.memberships.iter().map(|it| Membership.of(entity, it)))
    }
}

impl Attached {
    /// What an object of the state stands for. A membership is given as its user's.
    pub(super) fn at(address: &Address, state: &State) -> Option<Self> {
        let text = |name| state.attribute::<String>(address, name);
        let (kind, id) = match address.resource_type() {
            "aws_iam_user_login_profile" => (Password, String::new()),
            "aws_iam_access_key" => (AccessKey, state.id_of(address)?.to_owned()),
            MEMBERSHIP => (Membership, state.attribute::<Vec<String>>(address, "groups")?.pop()?),
            it if it.ends_with("_policy_attachment") => (ManagedPolicy, text("policy_arn")?),
            it if it.ends_with("_policy") => (InlinePolicy, text("name")?),
            _ => return None,
        };
        let to = EntityKind::ALL.into_iter().find_map(|it| Some(it.named(text(it.noun())?)))?;
        Some(Self { to, kind, id })
    }

    /// What a declared object stands for. A key's id is empty, since IAM chooses it.
    pub(super) fn declared(identity: &Identity) -> Option<Self> {
        Some(match identity {
            Identity::Membership { user, group } => Membership.of(&User.named(user), group),
            Identity::InlinePolicy { of, name } => InlinePolicy.of(of, name),
            Identity::Attachment { of, policy_arn } => ManagedPolicy.of(of, policy_arn),
            Identity::Password { user } => Password.of(&User.named(user), ""),
            Identity::AccessKey { user, .. } => AccessKey.of(&User.named(user), ""),
            _ => return None,
        })
    }

    pub(super) fn import_id(&self) -> String {
        let (name, id) = (&self.to.name, &self.id);
        match self.kind {
            Password => name.clone(),
            InlinePolicy => format!("{name}:{id}"),
            _ => format!("{name}/{id}"),
        }
    }

    /// Where plans show it. Equal things have equal addresses, whatever their letter case, and a
    /// membership has the same from either side. No object of a state has such an address.
    pub(super) fn address(&self) -> Address {
        let (noun, name, id) = (self.to.kind.noun(), self.to.name.to_lowercase(), &self.id);
        let (resource_type, key) = match self.kind {
            Membership => {
                let other = id.to_lowercase();
                let (user, group) =
                    if self.to.kind == User { (name, other) } else { (other, name) };
                return Address::new(MEMBERSHIP, &format!("{user}[{group:?}]"));
            }
            AccessKey => return Address::new("aws_iam_access_key", id),
            Password => ("user_login_profile".to_owned(), "password".to_owned()),
            InlinePolicy => (format!("{noun}_policy"), id.to_lowercase()),
            ManagedPolicy => (format!("{noun}_policy_attachment"), id.to_lowercase()),
            MfaDevice => ("virtual_mfa_device".to_owned(), id.clone()),
            SigningCertificate => ("signing_certificate".to_owned(), id.clone()),
            SshKey => ("user_ssh_key".to_owned(), id.clone()),
            ServiceCredential => ("service_specific_credential".to_owned(), id.clone()),
            InstanceProfile => ("instance_profile_role".to_owned(), id.clone()),
        };
        Address::new(&format!("aws_iam_{resource_type}"), &format!("{name}[{key:?}]"))
    }

    /// As plans and the policy show it.
    pub(super) fn describe(&self) -> Value {
        json!({self.to.kind.noun(): self.to.name, "id": self.id})
    }

    /// What is gone already counts as removed.
    pub(super) async fn remove(&self, iam: &Client) -> Result<(), Failure> {
        macro_rules! send {
            ($call:expr) => {
                found($call.send().await).map(drop)
            };
        }
        let (name, id) = (&self.to.name, &self.id);
        match (self.to.kind, self.kind) {
            (User, InlinePolicy) => send!(iam.delete_user_policy().user_name(name).policy_name(id)),
            (Group, InlinePolicy) => {
                send!(iam.delete_group_policy().group_name(name).policy_name(id))
            }
            (Role, InlinePolicy) => send!(iam.delete_role_policy().role_name(name).policy_name(id)),
            (User, ManagedPolicy) => send!(iam.detach_user_policy().user_name(name).policy_arn(id)),
            (Group, ManagedPolicy) => {
                send!(iam.detach_group_policy().group_name(name).policy_arn(id))
            }
            (Role, ManagedPolicy) => send!(iam.detach_role_policy().role_name(name).policy_arn(id)),
            (Group, Membership) => {
                send!(iam.remove_user_from_group().group_name(name).user_name(id))
            }
            (_, Membership) => send!(iam.remove_user_from_group().user_name(name).group_name(id)),
            (_, InstanceProfile) => {
                send!(
                    iam.remove_role_from_instance_profile()
                        .role_name(name)
                        .instance_profile_name(id)
                )
            }
            (_, Password) => send!(iam.delete_login_profile().user_name(name)),
            (_, AccessKey) => send!(iam.delete_access_key().user_name(name).access_key_id(id)),
            (_, MfaDevice) => {
                send!(iam.deactivate_mfa_device().user_name(name).serial_number(id))?;
                match id.contains(":mfa/") {
                    true => send!(iam.delete_virtual_mfa_device().serial_number(id)),
                    false => Ok(()),
                }
            }
            (_, SigningCertificate) => {
                send!(iam.delete_signing_certificate().user_name(name).certificate_id(id))
            }
            (_, SshKey) => send!(iam.delete_ssh_public_key().user_name(name).ssh_public_key_id(id)),
            (_, ServiceCredential) => {
                let call = iam.delete_service_specific_credential().user_name(name);
                send!(call.service_specific_credential_id(id))
            }
        }
    }
}

impl fmt::Display for Attached {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self.kind {
            Password => return write!(f, "the password of the {}", self.to),
            AccessKey => "access key",
            MfaDevice => "MFA device",
            InlinePolicy => "inline policy",
            ManagedPolicy => "managed policy",
            Membership if self.to.kind == User => "group",
            Membership => "member",
            SigningCertificate => "certificate",
            SshKey => "SSH key",
            ServiceCredential => "service credential",
            InstanceProfile => "instance profile",
        };
        write!(f, "the {what} {} of the {}", self.id, self.to)
    }
}
