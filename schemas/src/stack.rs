//! Names for stacks: the groups of resources that share one terraform state.

use std::fmt;
use std::str::FromStr;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::{as_text, text_type};
use crate::{AccountName, InvalidText, Kind, Region, ResourceId, ResourceKey};

pub(crate) const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'_').remove(b'-');

text_type! {
    /// A stack within its account: a family such as `iam`, or a family and a percent-encoded name
    /// such as `route53/example.org`. A module's may have a region after that.
    StackId, |text| {
        let segment = |part: &str| {
            !matches!(part, "" | "." | "..")
                && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-%".contains(&byte))
        };
        let is_regional = StackId::region_in(text).is_some();
        if text.splitn(if is_regional { 3 } else { 2 }, '/').all(segment) {
            Ok(text.to_owned())
        } else {
            Err(format!("{text:?} is not a stack such as iam or route53/example.org"))
        }
    }
}

impl StackId {
    /// An account's users, groups, roles and policies.
    pub fn iam() -> Self {
        Self("iam".to_owned())
    }

    /// One hosted zone.
    pub fn route53(zone: &str) -> Self {
        Self(format!("route53/{}", utf8_percent_encode(zone, ENCODED)))
    }

    /// The stack of a resource that shares it with no other.
    fn own(kind: Kind, name: &str) -> Self {
        let name = name.to_ascii_lowercase();
        let (name, region) = name.split_at(kind.without_region(&name).len());
        Self(format!("{}/{}{region}", kind.family(), utf8_percent_encode(name, ENCODED)))
    }

    /// The region of a module's copy.
    pub fn region(&self) -> Option<Region> {
        Self::region_in(&self.0)
    }

    /// In an account whose region is `home`, a module's copy for that region and the module with no
    /// region are in the same place. For either, this gives the other.
    pub fn in_same_place(&self, home: &Region) -> Option<Self> {
        match self.region() {
            Some(_) => self.0.strip_suffix(&format!("/{home}")).map(|it| Self(it.to_owned())),
            None => (self.family() == "module").then(|| Self(format!("{}/{home}", self.0))),
        }
    }

    fn region_in(text: &str) -> Option<Region> {
        let (_, region) = text.strip_prefix("module/")?.split_once('/')?;
        region.parse().ok().filter(|it: &Region| it.as_str() == region)
    }

    pub fn family(&self) -> &str {
        self.0.split_once('/').map_or(&self.0, |(family, _)| family)
    }
}

/// A stack and its account, written `<account>/<stack>`.
#[derive(
    Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub struct StackRef {
    pub account: AccountName,
    pub stack: StackId,
}

impl StackRef {
    /// The key of the module or cluster, if this is the stack of one.
    pub fn module(&self) -> Option<ResourceKey> {
        let (family, name) = self.stack.0.split_once('/')?;
        let kind = family.parse().ok().filter(|kind: &Kind| kind.is_module())?;
        Some(ResourceId { kind, account: Some(self.account.clone()), name: name.to_owned() }.key())
    }
}

impl ResourceId {
    /// The stack that holds the resource. `None` for a user or a record, whose id does not
    /// determine it.
    pub fn stack(&self) -> Option<StackRef> {
        let stack = match self.kind {
            Kind::Route53Zone => StackId::route53(&self.name),
            Kind::Route53Record | Kind::IamUser => return None,
            Kind::IamGroup | Kind::IamRole | Kind::IamPolicy | Kind::IamRetiredKey => {
                StackId::iam()
            }
            kind => StackId::own(kind, &self.name),
        };
        Some(StackRef { account: self.account.clone()?, stack })
    }
}

impl fmt::Display for StackRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}/{}", self.account, self.stack))
    }
}

impl FromStr for StackRef {
    type Err = InvalidText;

    fn from_str(text: &str) -> Result<Self, InvalidText> {
        let (account, stack) = text.split_once('/').ok_or_else(|| {
            InvalidText(format!("{text:?} is not ACCOUNT/STACK, such as prod/iam"))
        })?;
        Ok(Self { account: account.parse()?, stack: stack.parse()? })
    }
}

/// The target of an operator's command: `*` for the fleet, an account, or `<account>/<stack>`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub enum Scope {
    Fleet,
    Account(AccountName),
    Stack(StackRef),
}

impl Scope {
    pub fn account(&self) -> Option<&AccountName> {
        match self {
            Self::Fleet => None,
            Self::Account(account) | Self::Stack(StackRef { account, .. }) => Some(account),
        }
    }

    pub fn includes(&self, stack: &StackRef) -> bool {
        match self {
            Self::Fleet => true,
            Self::Account(account) => *account == stack.account,
            Self::Stack(own) => own == stack,
        }
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Stack(stack), scope) | (scope, Self::Stack(stack)) => scope.includes(stack),
            _ => self.account().zip(other.account()).is_none_or(|(one, other)| one == other),
        }
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fleet => f.pad("*"),
            Self::Account(account) => account.fmt(f),
            Self::Stack(stack) => stack.fmt(f),
        }
    }
}

impl FromStr for Scope {
    type Err = InvalidText;

    fn from_str(text: &str) -> Result<Self, InvalidText> {
        match text {
            "*" => Ok(Self::Fleet),
            stack if stack.contains('/') => stack.parse().map(Self::Stack),
            account => account.parse().map(Self::Account),
        }
    }
}

as_text!(Scope);
