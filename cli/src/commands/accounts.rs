//! `account`, and finding out the accounts before any other command.

use anyhow::{Result, anyhow, bail};
use console::style;
use tfleet_dispatcher::AccountList;
use tfleet_schemas::{
    AccountName, AccountSummary, AuditAction, AuditEntry, Command, Digest, FleetAccounts,
    HistoryEntry, Scope,
};
use tfleet_worker::Aws;

use super::context::Context;
use crate::accounts;
use crate::args::{self, AccountCommand};
use crate::bad_input::BadInput;
use crate::exit::Exit;
use crate::output;

pub(super) async fn account(context: &mut Context, command: AccountCommand) -> Result<Exit> {
    match command {
        AccountCommand::List { refresh } => list(context, refresh).await?,
        AccountCommand::Retire { name, why } => {
            let account: AccountSummary = match context.manages_alone().await? {
                true => retire_alone(context, &name, why.reason).await?,
                false => {
                    context
                        .ask(Command::RetireAccount { account: name, reason: why.reason })
                        .await?
                }
            };
            let states = account.id.as_ref().map(|id| format!(", under {id}/")).unwrap_or_default();
            let name = &account.name;
            context.report(
                &account,
                format_args!("retired {name}; its states stay in the bucket{states}"),
            );
        }
        AccountCommand::Approve { name, labels_id, why } => {
            let reason = why.reason;
            let account: AccountSummary = match context.manages_alone().await? {
                true => approve_alone(context, &name, &labels_id, reason).await?,
                false => {
                    context.ask(Command::ApproveLabels { account: name, labels_id, reason }).await?
                }
            };
            let labels = output::cell(&account.labels.to_string());
            context.report(&account, format_args!("{} now has the labels {labels}", account.name));
        }
    }
    Ok(Exit::Success)
}

async fn list(context: &mut Context, refresh: bool) -> Result<()> {
    let of_fleet = match &context.remote {
        _ if refresh => None,
        Some(_) => Some(context.ask::<AccountList>(Command::Accounts {}).await?),
        None if context.names_redis() => {
            let list = context.fleet_accounts().await.inspect_err(|error| {
                output::warning(format_args!("{error}; these are this configuration's accounts"));
            });
            let list = list.ok().flatten();
            list.map(|it| AccountList { accounts: it.accounts, listing_error: it.listing_error })
        }
        None => None,
    };
    let AccountList { mut accounts, listing_error } = match of_fleet {
        Some(list) => list,
        None => {
            context.config.service_accounts()?;
            context.read_organization(refresh).await?;
            let accounts = context.config.accounts.iter().map(AccountSummary::of).collect();
            AccountList { accounts, listing_error: None }
        }
    };
    if let Some(only) = &context.account {
        accounts.retain(|account| account.name == *only);
        if accounts.is_empty() {
            bail!(BadInput(format!("unknown account `{only}`: see `tfleet account list`")));
        }
    }
    match context.json {
        true => accounts.iter().for_each(output::json),
        false => {
            output::table(["ACCOUNT", "ID", "FROM", "STATE", "LABELS"], accounts.iter().map(row))
        }
    }
    let warnings = accounts.iter().filter_map(AccountSummary::warning).filter(|_| !context.json);
    listing_error.into_iter().chain(warnings).for_each(|it| output::warning(output::cell(&it)));
    Ok(())
}

fn row(account: &AccountSummary) -> [String; 5] {
    let state = match (account.set_aside, &account.held_labels) {
        (Some(_), _) => style("set aside").yellow(),
        (None, Some(_)) => style("labels held").yellow(),
        (None, None) => style("active"),
    };
    let id = account.id.as_ref().map_or("unknown".to_owned(), ToString::to_string);
    let labels = output::cell(&account.labels.to_string());
    [account.name.to_string(), id, account.source.to_string(), state.to_string(), labels]
}

async fn retire_alone(
    context: &Context,
    name: &AccountName,
    reason: Option<String>,
) -> Result<AccountSummary> {
    let account = context.summary(name)?;
    account.check_retirable().map_err(BadInput)?;
    let bucket = context.bucket(&Aws::load().await).await?;
    bucket.update_organization(|list| account.id.iter().for_each(|id| list.retire(id))).await?;
    bucket.archive(&[history_entry(context, AuditAction::RetireAccount, name, reason)]).await?;
    Ok(account)
}

async fn approve_alone(
    context: &Context,
    name: &AccountName,
    labels_id: &Digest,
    reason: Option<String>,
) -> Result<AccountSummary> {
    let mut account = context.summary(name)?;
    let (id, change) = account.check_approvable(labels_id).map_err(BadInput)?;
    let bucket = context.bucket(&Aws::load().await).await?;
    if !bucket.update_organization(|list| list.approve(&id, labels_id)).await? {
        bail!(BadInput(format!(
            "the labels of {name} have changed again: see `tfleet account list`"
        )));
    }
    let detail = Some(Vec::from_iter([change].into_iter().chain(reason)).join(": "));
    bucket.archive(&[history_entry(context, AuditAction::ApproveLabels, name, detail)]).await?;
    account.take_held_labels();
    Ok(account)
}

fn history_entry(
    context: &Context,
    action: AuditAction,
    name: &AccountName,
    detail: Option<String>,
) -> HistoryEntry {
    let audit = AuditEntry::new(&context.actor, action, [Scope::Account(name.clone())]);
    HistoryEntry { at: tfleet_worker::now(), sequence: 0, audit: AuditEntry { detail, ..audit } }
}

impl Context {
    /// Completes the configuration's accounts with those that the command may need. An organization's
    /// come from the fleet or else from the bucket, and those that have left only from the fleet.
    pub(super) async fn find_accounts(&mut self, command: &args::Command) {
        let has_organization = self.config.account_settings.organization.is_some();
        let named =
            || self.account.iter().chain(command.target().and_then(|it| it.as_ref()?.account()));
        let is_wanted = has_organization
            || matches!(command, args::Command::Rebuild)
            || named().any(|name| self.check_account(name).is_err());
        if !is_wanted || command.is_service() {
            return;
        } else if !command.works_alone() && self.remote.is_some() {
            // The dispatcher checks the name.
            self.fleet_names = named().cloned().collect();
            return;
        }
        let fleet = match !command.works_alone() && self.names_redis() {
            true => self.fleet_accounts().await.ok().flatten(),
            false => None,
        };
        // Stopping work has to be possible with no way to AWS.
        if fleet.is_some() && has_organization && command.needs_no_bucket() {
            let all = fleet.iter().flat_map(|it| &it.accounts);
            self.config.accounts =
                all.filter_map(|it| Some((it.name.clone(), it.account()?))).collect();
        } else if let Err(error) = self.read_organization(false).await {
            self.config.accounts_error =
                Some(format!("the organization's accounts are not known: {error}"));
            return;
        }
        if let Some(fleet) = fleet {
            self.config.accounts = tfleet_config::follow_fleet(&self.config.accounts, &fleet);
            self.fleet_names.extend(fleet.accounts.into_iter().map(|it| it.name));
        }
    }

    /// Returns whether a fleet keeps the list.
    async fn read_organization(&mut self, is_forced: bool) -> Result<bool> {
        let settings = &self.config.account_settings;
        if settings.organization.is_none() {
            return Ok(false);
        }
        let aws = &Aws::load().await;
        let list =
            accounts::for_command(settings, (aws, &self.bucket(aws).await?), is_forced).await?;
        self.config.accounts = settings.resolve(&list).map_err(|why| anyhow!(why))?;
        Ok(list.has_fleet)
    }

    /// Whether the organization's list is used only by commands such as `tfleet run`.
    async fn manages_alone(&mut self) -> Result<bool> {
        let is_for_fleet = self.remote.is_some()
            || self.config.account_settings.organization.is_none()
            || (self.names_redis() && self.fleet_accounts().await?.is_some());
        Ok(!is_for_fleet && !self.read_organization(false).await?)
    }

    /// Without that, nothing says that there is a fleet to ask.
    fn names_redis(&self) -> bool {
        let (own, default) = (&self.config.redis, tfleet_ledger::Settings::default());
        own.url.expose() != default.url.expose() || !own.sentinels.is_empty()
    }

    async fn fleet_accounts(&self) -> Result<Option<FleetAccounts>> {
        Ok(self.ledger().await?.accounts().await?.list().cloned())
    }

    fn summary(&self, name: &AccountName) -> Result<AccountSummary> {
        let accounts = self.config.required_accounts()?;
        self.check_account(name)?;
        accounts
            .get_key_value(name)
            .map(AccountSummary::of)
            .ok_or_else(|| anyhow!("unknown account `{name}`"))
    }
}
