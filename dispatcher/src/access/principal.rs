//! A caller and its grants.

use schemars::JsonSchema;
use serde::Serialize;
use tfleet_schemas::{AccountName, Event, HistoryEntry, Scope, StackRef};

use super::grant::{Right, RoleGrant};
use super::sender::{Identity, Sender};
use crate::scope::scope_name;

#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct Principal {
    pub(crate) name: String,
    pub(crate) via: Via,
    pub(super) grants: Vec<RoleGrant>,
    /// Whether the caller is barred from approving its own changes.
    pub(super) four_eyes: bool,
    /// The event's `actor`: the unverified name of the person that the caller acts for.
    #[serde(skip)]
    pub(super) on_behalf_of: Option<String>,
    #[serde(skip)]
    pub(super) identity: Identity,
}

/// How a name was authenticated.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Via {
    Open,
    Token,
    Oidc,
    Proxy,
    Amqp,
    Ci,
}

/// Why a principal may not do what it asked.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Forbidden(pub(crate) String);

impl Principal {
    pub(super) fn new(
        name: &str,
        (via, identity): (Via, Identity),
        grants: Vec<RoleGrant>,
        four_eyes: bool,
    ) -> Self {
        Self { name: name.to_owned(), via, grants, four_eyes, on_behalf_of: None, identity }
    }

    /// What [`super::AccessSettings::principal_of`] needs in order to find the caller's grants again.
    pub(crate) fn sender(&self) -> Sender {
        let Self { name, identity, on_behalf_of, .. } = self.clone();
        Sender { name, identity, on_behalf_of }
    }

    /// The principal as the sender of `event`. The event's `actor` is added to a verified name, and
    /// never replaces it.
    pub(crate) fn sending(self, event: &Event) -> Self {
        match self.via {
            Via::Open => Self { name: event.actor().to_owned(), ..self },
            _ => Self {
                on_behalf_of: event.actor.clone().filter(|actor| *actor != self.name),
                ..self
            },
        }
    }

    /// The name that is written to the history.
    pub(crate) fn actor(&self) -> String {
        self.on_behalf_of
            .as_ref()
            .map_or_else(|| self.name.clone(), |it| format!("{it} via {}", self.name))
    }

    pub(crate) fn verified_name(&self) -> Option<String> {
        (self.via != Via::Open).then(|| self.name.clone())
    }

    /// The names that count as authors of the caller's changes, for `four_eyes`.
    pub(crate) fn authors(&self) -> Vec<String> {
        let names = [&self.name].into_iter().chain(&self.on_behalf_of);
        names.filter(|_| self.via != Via::Open || self.four_eyes).cloned().collect()
    }

    pub(crate) fn check_known(&self) -> Result<(), String> {
        match self.name.as_str() {
            _ if !self.grants.is_empty() => Ok(()),
            "" => {
                Err("the message has no `user_id`: set it to the RabbitMQ user that publishes"
                    .into())
            }
            name => {
                Err(format!("{name} has no role{}: see [[access.grants]]", self.circumstances()))
            }
        }
    }

    pub(super) fn with(&self, right: Right) -> impl Iterator<Item = &RoleGrant> {
        self.grants.iter().filter(move |grant| grant.gives(right))
    }

    pub(crate) fn sees(&self, stack: &StackRef) -> bool {
        self.grants.iter().any(|grant| grant.sees(stack))
    }

    /// Whether the caller may publish the module or the cluster that a stack is for.
    pub(crate) fn may_publish(&self, stack: &StackRef) -> bool {
        stack.module().is_some_and(|key| self.may_send(key.kind(), key.name(), &stack.account))
    }

    pub(crate) fn sees_account(&self, account: &AccountName) -> bool {
        self.grants.iter().any(|grant| grant.has_account(account))
    }

    pub(crate) fn sees_all_of(&self, scope: &Scope) -> bool {
        self.grants.iter().any(|grant| grant.sees_all_of(scope))
    }

    pub(crate) fn sees_some_of(&self, scope: &Scope) -> bool {
        match scope {
            Scope::Fleet => true,
            Scope::Account(account) => self.sees_account(account),
            Scope::Stack(stack) => self.sees(stack),
        }
    }

    /// Reading a scope needs a grant that shows all its stacks. Acting on a scope needs a grant for
    /// every resource that it could contain.
    pub(crate) fn require(&self, right: Right, scope: &Scope) -> Result<(), Forbidden> {
        let reaches = |grant: &RoleGrant| match right {
            Right::View | Right::Check => grant.sees_all_of(scope),
            Right::Plan | Right::Publish | Right::Operate | Right::Administer => {
                grant.has_all_of(scope)
            }
        };
        match self.with(right).any(reaches) {
            true => Ok(()),
            false => Err(Forbidden(self.lacks(right, &format!("all of {}", scope_name(scope))))),
        }
    }

    /// Requires the right to view some of the scope. For lists, which omit what the caller may not
    /// see.
    pub(crate) fn require_some_of(&self, scope: &Scope) -> Result<(), Forbidden> {
        if self.sees_some_of(scope) { Ok(()) } else { self.require(Right::View, scope) }
    }

    /// Requires a grant of the right, whatever that grant's limits.
    pub(crate) fn require_any(&self, right: Right) -> Result<(), Forbidden> {
        self.with(right)
            .next()
            .map(drop)
            .ok_or_else(|| Forbidden(self.lacks(right, "this command")))
    }

    pub(super) fn lacks(&self, right: Right, what: &str) -> String {
        let hint = match self.via {
            Via::Open => ": add a grant, or set access.open_amqp",
            _ => "",
        };
        format!(
            "{} would need the role {} for {what}{}{hint}",
            self.name,
            right.role(),
            self.circumstances()
        )
    }

    /// What a job's grants depend on.
    fn circumstances(&self) -> String {
        if let Identity::Job(job) = &self.identity {
            format!(", with {job}")
        } else {
            String::new()
        }
    }

    /// The part of a history entry that concerns stacks that the caller may see.
    pub(crate) fn redact(&self, mut entry: HistoryEntry) -> Option<HistoryEntry> {
        let audit = &mut entry.audit;
        if !audit.scopes.iter().all(|scope| self.sees_some_of(scope)) {
            audit.scopes.retain(|scope| self.sees_some_of(scope));
            // An entry does not record which resource went to which stack, so hide all resources.
            (audit.resources, audit.more_resources) = (Vec::new(), None);
        }
        (!audit.scopes.is_empty()).then_some(entry)
    }
}
