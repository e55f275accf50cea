//! What identifies a resource.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{EnumCount, VariantArray, VariantNames};

use crate::problem::unknown;
use crate::text::text_type;
use crate::{AccountName, InvalidText, Region};

/// The kinds of resource.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    EnumCount,
    VariantArray,
    VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", parse_err_ty = InvalidText, parse_err_fn = unknown_kind)]
pub enum Kind {
    Route53Zone,
    Route53Record,
    IamGroup,
    IamUser,
    IamRetiredKey,
    TgwAttachment,
    Module,
    Cluster,
    IamRole,
    IamPolicy,
}

impl Kind {
    pub const ALL: [Self; Self::COUNT] =
        *<Self as VariantArray>::VARIANTS.first_chunk().expect("COUNT is the number of variants");
    pub(crate) const NAMES: &[&str] = <Self as VariantNames>::VARIANTS;

    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// Whether a resource of this kind is a whole terraform configuration, planned and applied as one.
    pub fn is_module(self) -> bool {
        matches!(self, Self::Module | Self::Cluster)
    }

    /// The family of the stacks that hold resources of this kind.
    pub fn family(self) -> &'static str {
        self.as_str().split_once('_').map_or(self.as_str(), |(family, _)| family)
    }

    /// A resource's name as its document has it, which for a module leaves out the region.
    pub fn without_region(self, name: &str) -> &str {
        name.split_once('/').filter(|_| self == Self::Module).map_or(name, |(name, _)| name)
    }

    /// Whether a resource of this kind lies in one account, which is then part of its identity.
    pub fn has_account(self) -> bool {
        self != Self::IamUser
    }
}

fn unknown_kind(text: &str) -> InvalidText {
    InvalidText(unknown("kind", text, Kind::NAMES))
}

/// A resource's kind, account and name. Compare two by [`ResourceId::key`], which ignores case.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct ResourceId {
    pub kind: Kind,
    /// Absent for an `iam_user`, which spans accounts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub account: Option<AccountName>,
    pub name: String,
}

impl ResourceId {
    /// A module's copy for a region is named `NAME/REGION`.
    pub fn in_region(self, region: Option<&Region>) -> Self {
        match region {
            Some(region) => Self { name: format!("{}/{region}", self.name), ..self },
            None => self,
        }
    }

    pub fn key(&self) -> ResourceKey {
        let (kind, name) = (self.kind, self.name.to_ascii_lowercase());
        ResourceKey(match &self.account {
            Some(account) => format!("{kind}/{account}/{name}"),
            None => format!("{kind}/{name}"),
        })
    }
}

impl fmt::Display for ResourceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name)?;
        self.account.iter().try_for_each(|account| write!(f, " in {account}"))
    }
}

text_type! {
    /// A resource's identity as one string, with its name in lower case: `iam_user/bob`,
    /// `route53_zone/prod/example.org`.
    ResourceKey, |text| match text.split_once('/') {
        Some((kind, rest)) if kind.parse::<Kind>().is_ok() && !rest.is_empty() => Ok(text.to_owned()),
        _ => Err(format!("{text:?} is not a resource key such as iam_group/prod/readers")),
    }
}

impl ResourceKey {
    pub fn kind(&self) -> Kind {
        let kind = self.0.split('/').next().and_then(|kind| kind.parse().ok());
        kind.expect("a key starts with its kind")
    }

    /// `None` for a user, which spans accounts.
    pub fn account(&self) -> Option<&str> {
        self.0.split('/').nth(1).filter(|_| self.kind().has_account())
    }

    pub fn name(&self) -> &str {
        let parts = if self.kind().has_account() { 3 } else { 2 };
        self.0.splitn(parts, '/').last().unwrap_or_default()
    }

    /// The key that a module's copy would have with no region.
    pub fn in_any_region(&self) -> Self {
        let (name, region_starts) = (self.name(), self.kind().without_region(self.name()).len());
        Self(self.0[..self.0.len() - name.len() + region_starts].to_owned())
    }

    /// The kind and the name, which a resource's copies in all accounts and regions share.
    pub fn in_any_account(&self) -> String {
        format!("{}/{}", self.kind(), self.kind().without_region(self.name()))
    }
}

text_type! {
    /// A name that means something only to tfleet and its users.
    Label, |text| {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        let starts_well = text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_');
        if starts_well && text.len() <= 128 && text.bytes().all(allowed) {
            Ok(text.to_owned())
        } else {
            Err(format!("{text:?} is not a name: use 1 to 128 letters, digits or ._-, and no . or - first"))
        }
    }
}
