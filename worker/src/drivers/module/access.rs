//! What a module's code may reach: its sandbox, its accounts and its credentials.

use std::collections::BTreeSet;

use tfleet_bucket::Manifest;
use tfleet_sandbox::Endpoint;
use tfleet_schemas::{Account, AccountId, ModuleSpec, Reason, Scope};
use tfleet_terraform::{Confinement, Session, Terraform};

use super::action::latest_release;
use crate::aws::Grant;
use crate::context::RunContext;
use crate::error::{Failure, RunError};
use crate::guard::Permitted;

/// One run's credentials.
pub(super) struct Credentials {
    grant: Grant,
    /// They are those of the account's `plan_role`.
    is_read_only: bool,
}

impl Credentials {
    pub(super) fn new(grant: Grant) -> Self {
        Self { grant, is_read_only: false }
    }

    /// Code plans with the account's `plan_role`, if it has one.
    pub(super) fn for_plan(&mut self, cx: &RunContext<'_>, accounts: &BTreeSet<AccountId>) {
        let Account { assume_role, plan_role, .. } = cx.account();
        self.is_read_only = plan_role.is_some();
        self.grant.give(cx.aws.for_module(
            cx.request.run,
            plan_role.as_ref().or(assume_role.as_ref()),
            accounts,
        ));
    }

    pub(super) async fn for_apply(
        &mut self,
        cx: &RunContext<'_>,
        session: &Session<'_>,
        accounts: &BTreeSet<AccountId>,
        _: &Permitted,
    ) {
        if std::mem::take(&mut self.is_read_only) {
            session.restart_providers().await;
            self.grant.give(cx.aws.for_module(
                cx.request.run,
                cx.account().assume_role.as_ref(),
                accounts,
            ));
        }
    }
}

/// The ARNs of the role that plans and of the one that applies, if they differ. The second is empty
/// for the worker's own credentials.
pub(super) fn differing_roles(cx: &RunContext<'_>) -> Option<(String, String)> {
    // A dry run's own account has the `plan_role` in both places.
    let Account { assume_role, plan_role, .. } =
        cx.workspace.account(&cx.request.stack.account).ok()?;
    let planner = plan_role.as_ref()?.as_str();
    let applier = assume_role.as_ref().map_or("", |it| it.as_str());
    (planner != applier).then(|| (planner.to_owned(), applier.to_owned()))
}

/// The ids of the stack's account, and of the others that it names.
pub(super) fn accounts(
    cx: &RunContext<'_>,
    spec: &ModuleSpec,
) -> Result<BTreeSet<AccountId>, Failure> {
    let others = spec.other_accounts.iter().map(|name| cx.workspace.account(name));
    others.chain([Ok(cx.account())]).map(|account| Ok(account?.id.clone())).collect()
}

/// The sandbox for the run. A cluster's code is tfleet's own, and can do without one.
pub(super) async fn confinement(
    cx: &RunContext<'_>,
    terraform: &Terraform,
    is_cluster: bool,
) -> Result<Option<Confinement>, Failure> {
    let Some(mut policy) = cx.workspace.settings.modules.sandbox() else { return Ok(None) };
    let refuse = |why: &str| {
        let message = format!(
            "the module cannot be confined, since {why}. To run it all the same, set modules.sandbox = false"
        );
        Err(Failure::permanent(Reason::NotConfined, message))
    };
    if !is_cluster && lends_keys_to_other_accounts(cx) {
        return refuse(
            "its account has no assume_role, and the worker's own credentials reach other accounts",
        );
    }
    let primary = cx.request.mode.ledger().and_then(|ledger| ledger.primary_address());
    policy.denied.extend(primary.map(|(host, port)| Endpoint { host, port }));
    match terraform.kernel().await? {
        Ok(kernel) => Ok(Some(Confinement { policy, kernel })),
        Err(_) if is_cluster => Ok(None),
        Err(why) => refuse(&why),
    }
}

fn lends_keys_to_other_accounts(cx: &RunContext<'_>) -> bool {
    let Ok(own) = cx.workspace.account(&cx.request.stack.account) else { return false };
    let is_reached =
        |other: &Account| other.id != own.id && other.credentials_from == own.credentials_from;
    own.assume_role.is_none() && cx.workspace.accounts.values().any(is_reached)
}

/// Tells the dispatcher of the accounts that the applied version and the new one name.
pub(super) async fn note_other_accounts(
    cx: &RunContext<'_>,
    manifest: &Manifest,
    spec: Option<&ModuleSpec>,
) -> Result<(), RunError> {
    let applies = !cx.request.operation.is_dry_run();
    let Some(ledger) = cx.request.mode.ledger().filter(|_| applies).cloned() else { return Ok(()) };
    let applied = latest_release(manifest).and_then(|it| it.resource.other_accounts());
    let new = spec.into_iter().flat_map(|it| it.other_accounts.clone());
    let accounts = applied.into_iter().flatten().chain(new).collect();
    Ok(ledger.set_other_accounts(cx.request.stack, &accounts).await?)
}

/// The ledger pauses a stack with its own account. This does the same for the others that it names.
pub(super) async fn check_pauses(cx: &RunContext<'_>, spec: &ModuleSpec) -> Result<(), RunError> {
    let applies = !(spec.other_accounts.is_empty() || cx.request.operation.is_dry_run());
    let Some(ledger) = cx.request.mode.ledger().filter(|_| applies).cloned() else { return Ok(()) };
    let is_named =
        |scope: &Scope| matches!(scope, Scope::Account(it) if spec.other_accounts.contains(it));
    match ledger.pauses().await?.into_iter().find(|pause| is_named(&pause.scope)) {
        Some(pause) => Err(RunError::Paused(format!(
            "the account {}, in which the module acts, is paused by {}",
            pause.scope, pause.actor
        ))),
        None => Ok(()),
    }
}
