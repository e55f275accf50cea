//! Access that expires.

use std::fmt::Display;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Grant, Permissions, Resource};
use crate::{Moment, ResourceKey};

/// Something that expires, so that its stack must run at that time.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Expiry {
    pub at: Moment,
    pub resource: ResourceKey,
    pub what: String,
}

/// Called with the time and description of each thing that can expire. Returns whether to keep it.
type Filter<'a> = &'a mut dyn FnMut(Moment, &dyn Display) -> bool;

impl Resource {
    /// The resource without what has expired, or `None` if that is all of it.
    pub fn at(&self, now: Moment) -> Option<Self> {
        self.filtered(&mut |at, _| now < at)
    }

    /// All of the resource's expiries, past and future.
    pub fn expiries(&self) -> Vec<Expiry> {
        let mut expiries = Vec::new();
        let mut note = |at, what: &dyn Display| {
            expiries.push(Expiry { at, resource: self.id().key(), what: what.to_string() });
            true
        };
        match self {
            Self::IamRetiredKey(key) => {
                _ = key.spec.delete_at.map(|at| note(at, &"the inactive key"))
            }
            Self::IamGroup(_) | Self::IamRole(_) | Self::IamUser(_) => _ = self.filtered(&mut note),
            _ => {}
        }
        expiries
    }

    fn filtered(&self, keep: Filter<'_>) -> Option<Self> {
        let mut resource = self.clone();
        match &mut resource {
            Self::IamGroup(group) => filter_permissions(&mut group.spec.permissions, keep),
            Self::IamRole(role) => filter_permissions(&mut role.spec.permissions, keep),
            Self::IamUser(user) => {
                user.spec
                    .access
                    .retain(|access| access.expires.is_none_or(|at| keep(at, &"all access")));
                for access in &mut user.spec.access {
                    filter_grants(&mut access.groups, "the group", keep);
                    filter_grants(&mut access.access_keys, "the access key", keep);
                    filter_permissions(&mut access.permissions, keep);
                }
                user.spec.access.first()?;
            }
            _ => {}
        }
        Some(resource)
    }
}

fn filter_permissions(permissions: &mut Permissions, keep: Filter<'_>) {
    filter_grants(&mut permissions.managed_policies, "the managed policy", keep);
    permissions.policies.retain(|policy| {
        policy.expires.is_none_or(|at| keep(at, &format_args!("the policy {}", policy.name)))
    });
}

fn filter_grants<T: Display>(grants: &mut Vec<Grant<T>>, what: &str, keep: Filter<'_>) {
    grants.retain(|Grant { name, expires }| {
        expires.is_none_or(|at| keep(at, &format_args!("{what} {name}")))
    });
}
