//! Roles, and the limits of a grant.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tfleet_schemas::{AccountName, DnsName, Kind, Scope, StackRef};

use super::ci::JobLimits;
use super::pattern::Pattern;

/// One `[[access.grants]]` table. A limit that is left out is no limit.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct RoleGrant {
    #[serde(skip_serializing)]
    #[schemars(skip)]
    pub(super) to: Vec<Subject>,
    role: Role,
    #[serde(default = "Pattern::any")]
    accounts: Vec<Pattern>,
    #[serde(default = "every_kind")]
    kinds: Vec<Kind>,
    /// The names of the resources that the holder may change, approve or reject.
    #[serde(default = "Pattern::any")]
    names: Vec<Pattern>,
    /// The domains of the zones and record sets that the holder may declare.
    #[serde(default = "Pattern::any")]
    domains: Vec<Pattern>,
    /// What the token of a CI job has to say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    branches: Option<Vec<Pattern>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    environments: Option<Vec<Pattern>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    events: Option<Vec<Pattern>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Role {
    Viewer,
    Planner,
    Publisher,
    Approver,
    Admin,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Right {
    View,
    /// Request a drift report.
    Check,
    /// Make a dry run.
    Plan,
    Publish,
    /// Approve and reject plans, and pause, resume, cancel and repair work.
    Operate,
    /// Bypass a freeze or a rollout, and manage states and dead letters.
    Administer,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(super) enum Subject {
    Token(String),
    User(Pattern),
    Group(String),
    Amqp(String),
    Ci(String),
}

impl RoleGrant {
    pub(super) fn everything() -> Self {
        let (accounts, names, domains) = (Pattern::any(), Pattern::any(), Pattern::any());
        Self {
            to: Vec::new(),
            role: Role::Admin,
            accounts,
            kinds: every_kind(),
            names,
            domains,
            branches: None,
            environments: None,
            events: None,
        }
    }

    /// Putting and deleting anything, and no more.
    pub(super) fn publishing() -> Self {
        Self { role: Role::Publisher, ..Self::everything() }
    }

    pub(super) fn check(&self) -> Result<(), String> {
        let jobs = self.to.iter().filter(|it| matches!(it, Subject::Ci(_))).count();
        let changes = !matches!(self.role, Role::Viewer | Role::Planner);
        if !(matches!(self.role, Role::Planner | Role::Publisher) || self.has_every_domain()) {
            Err("only a publisher or a planner can be limited to `domains`".into())
        } else if self.job_limits().are_set() && jobs < self.to.len() {
            Err("`branches`, `environments` and `events` are only for ci:NAME, since no other caller has them".into())
        } else if jobs > 0 && changes && self.branches.is_none() && self.environments.is_none() {
            Err("anyone who can push a branch would have this role: limit it with `branches` or `environments`".into())
        } else {
            Ok(())
        }
    }

    pub(super) fn job_limits(&self) -> JobLimits<'_> {
        JobLimits {
            branches: self.branches.as_deref(),
            environments: self.environments.as_deref(),
            events: self.events.as_deref(),
        }
    }

    pub(super) fn gives(&self, right: Right) -> bool {
        match self.role {
            Role::Viewer => right == Right::View,
            Role::Planner => matches!(right, Right::View | Right::Plan),
            Role::Publisher => {
                matches!(right, Right::View | Right::Check | Right::Plan | Right::Publish)
            }
            Role::Approver => matches!(right, Right::View | Right::Check | Right::Operate),
            Role::Admin => true,
        }
    }

    pub(super) fn has_account(&self, account: &AccountName) -> bool {
        self.accounts.iter().any(|pattern| pattern.matches(account.as_str()))
    }

    pub(super) fn has_every_account(&self) -> bool {
        Pattern::is_any(&self.accounts)
    }

    pub(super) fn has_resource(&self, kind: Kind, name: &str) -> bool {
        self.kinds.contains(&kind)
            && self.names.iter().any(|it| it.matches_any_case(kind.without_region(name)))
    }

    /// Whether it covers modules or clusters.
    pub(super) fn has_code(&self) -> bool {
        self.kinds.iter().any(|kind| kind.is_module())
    }

    pub(super) fn has_family_of(&self, kind: Kind) -> bool {
        self.kinds.iter().any(|own| own.family() == kind.family())
    }

    pub(super) fn has_every_domain(&self) -> bool {
        Pattern::is_any(&self.domains)
    }

    pub(super) fn has_domain(&self, domain: &DnsName) -> bool {
        let bare = |pattern: &Pattern| Pattern(pattern.0.trim_end_matches('.').to_owned());
        self.domains.iter().any(|pattern| bare(pattern).matches_any_case(domain.as_str()))
    }

    /// A stack's plans and logs cover all its resources, so a grant shows all of a stack or none of
    /// it.
    pub(super) fn sees(&self, StackRef { account, stack }: &StackRef) -> bool {
        self.has_account(account) && self.kinds.iter().any(|kind| kind.family() == stack.family())
    }

    pub(super) fn sees_all_of(&self, scope: &Scope) -> bool {
        let has_families = || Kind::ALL.into_iter().all(|kind| self.has_family_of(kind));
        match scope {
            Scope::Fleet => self.has_every_account() && has_families(),
            Scope::Account(account) => self.has_account(account) && has_families(),
            Scope::Stack(stack) => self.sees(stack),
        }
    }

    /// Whether the grant covers every resource that the scope could contain.
    pub(super) fn has_all_of(&self, scope: &Scope) -> bool {
        let is_held = |kind: &&Kind| match scope {
            Scope::Stack(stack) => kind.family() == stack.stack.family(),
            Scope::Fleet | Scope::Account(_) => true,
        };
        self.sees_all_of(scope)
            && Pattern::is_any(&self.names)
            && Kind::ALL.iter().filter(is_held).all(|kind| self.kinds.contains(kind))
    }
}

impl Right {
    /// The lowest role that has this right.
    pub(super) fn role(self) -> &'static str {
        match self {
            Self::View => "viewer",
            Self::Check => "publisher or approver",
            Self::Plan => "planner or publisher",
            Self::Publish => "publisher",
            Self::Operate => "approver",
            Self::Administer => "admin",
        }
    }
}

impl TryFrom<String> for Subject {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.split_once(':').filter(|(_, name)| !name.is_empty()) {
            Some(("token", name)) => Ok(Self::Token(name.to_owned())),
            Some(("user", name)) => Ok(Self::User(Pattern(name.to_owned()))),
            Some(("group", name)) => Ok(Self::Group(name.to_owned())),
            Some(("amqp", name)) => Ok(Self::Amqp(name.to_owned())),
            Some(("ci", name)) => Ok(Self::Ci(name.to_owned())),
            _ => Err(format!(
                "{text:?} is not token:NAME, user:NAME, group:NAME, ci:NAME or amqp:USER"
            )),
        }
    }
}

fn every_kind() -> Vec<Kind> {
    Kind::ALL.to_vec()
}
