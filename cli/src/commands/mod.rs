//! One module for each command, or family of commands.

mod control;
mod convert;
mod dead;
mod delete;
mod doctor;
mod export;
mod fleet;
mod logins;
mod modules;
mod offline;
mod past;
mod plans;
mod rollouts;
mod run;
mod services;
mod state;
mod status;
mod submit;
mod token;

use std::path::PathBuf;

use anyhow::Result;
use clap::CommandFactory;
use tfleet_broker::Broker;
use tfleet_bucket::Bucket;
use tfleet_ledger::Ledger;
use tfleet_schemas::{AccountName, Mode, Resource, Scope, ValidationContext};
use tfleet_worker::{Aws, Workspace};

use crate::args::{Args, Command, Files, Target};
use crate::config::Config;
use crate::exit::{BadInput, Exit};
use crate::remote::Remote;
use crate::{input, output};

/// The configuration and the global options, and the connections that they describe.
struct Context {
    config: Config,
    /// The file that was named for it, if any.
    path: Option<PathBuf>,
    remote: Option<Remote>,
    account: Option<AccountName>,
    actor: String,
    /// The API knows who is calling, so it is told only of an actor that was named.
    is_actor_named: bool,
    json: bool,
}

pub(crate) async fn execute(
    Args { config: path, account, actor, json, command }: Args,
) -> Result<Exit> {
    // Completions are printed at a shell's start, whatever the state of the configuration.
    let needs_none = matches!(
        command,
        Command::Completions { .. } | Command::Redeem { .. } | Command::Token { .. }
    );
    let config = if needs_none { Config::default() } else { Config::load(path.as_deref())? };
    let remote = if command.is_service() { None } else { config.remote()? };
    let is_actor_named = actor.as_ref().is_some_and(|name| !name.trim().is_empty());
    let login = || ["USER", "LOGNAME"].into_iter().find_map(|name| std::env::var(name).ok());
    let actor = actor.into_iter().chain(login()).find(|name| !name.trim().is_empty());
    let actor = actor.unwrap_or_else(|| submit::SOURCE.to_owned());
    let context = &Context { config, path, remote, account, actor, is_actor_named, json };
    if let Some(name) = &context.account {
        context.check_account(name)?;
    }
    match command {
        Command::Validate(files) => offline::validate(context, &files),
        Command::Render(files) => offline::render(context, &files),
        Command::Convert(args) => convert::convert(context, &args),
        Command::Export(args) => export::export(context, &args).await,
        Command::Run(args) => run::run(context, &args).await,
        Command::Submit(args) => submit::submit(context, &args).await,
        Command::Delete(args) => delete::delete(context, &args).await,
        Command::RetireKey(args) => logins::retire_key(context, &args).await,
        Command::Credentials { user } => logins::credentials(context, &user).await,
        Command::Output(args) => modules::output(context, &args).await,
        Command::Show(args) => modules::show(context, &args).await,
        Command::Graph(args) => modules::graph(context, &args).await,
        Command::Inventory(args) => modules::inventory(context, &args).await,
        Command::Refresh(args) => modules::errand(context, &args, Mode::Refresh).await,
        Command::Retry(args) => modules::errand(context, &args, Mode::Steps).await,
        Command::Rollback(args) => modules::rollback(context, &args).await,
        Command::Dispatcher => services::dispatcher(context).await,
        Command::Worker => services::worker(context).await,
        Command::Status { scope, expiring } => status::status(context, scope, expiring).await,
        Command::Plan { plan_id } => plans::show(context, &plan_id).await,
        Command::Approve(args) => plans::approve(context, &args).await,
        Command::Reject(args) => plans::reject(context, &args).await,
        Command::Reconcile(args) => control::reconcile(context, &args).await,
        Command::Cancel(args) => control::cancel(context, &args).await,
        Command::Pause(args) => control::pause(context, &args).await,
        Command::Resume(args) => control::resume(context, &args).await,
        Command::Override(args) => control::override_freeze(context, &args).await,
        Command::Rollout(args) => rollouts::rollout(context, &args).await,
        Command::Logs(args) => past::logs(context, &args).await,
        Command::History(args) => past::history(context, args).await,
        Command::Rebuild => state::rebuild(context).await,
        Command::Dead(args) => dead::dead(context, args).await,
        Command::State(args) => state::state(context, args).await,
        Command::Doctor { local } => doctor::doctor(context, local).await,
        Command::Token { name } => token::token(context, &name),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Args::command(), "tfleet", &mut script);
            output::bytes(&script);
            Ok(Exit::Success)
        }
        Command::Redeem { tickets, profile } => {
            output::line(tfleet_worker::redeem(&tickets, &profile).await?.expose());
            Ok(Exit::Success)
        }
    }
}

impl Context {
    fn read(&self, files: &Files) -> Result<Vec<Resource>> {
        self.read_for(files, self.intake())
    }

    fn read_for(&self, files: &Files, intake: ValidationContext<'_>) -> Result<Vec<Resource>> {
        let Files { paths, zone, adopt } = files;
        let options =
            input::Options { account: self.account.clone(), zone: zone.clone(), adopt: *adopt };
        let input = input::read(paths, &options, intake)?;
        input.warnings.iter().for_each(output::warning);
        Ok(input.resources)
    }

    fn intake(&self) -> ValidationContext<'_> {
        ValidationContext {
            accounts: self.config.known_accounts(),
            now: Some(tfleet_worker::now()),
        }
    }

    fn check_account(&self, name: &AccountName) -> Result<(), BadInput> {
        let Some(accounts) =
            self.config.known_accounts().filter(|accounts| !accounts.contains_key(name))
        else {
            return Ok(());
        };
        let nearest =
            tfleet_schemas::suggest(name.as_str(), accounts.keys().map(AccountName::as_str));
        let hint = nearest.map_or("the configuration does not have it".to_owned(), |it| {
            format!("did you mean `{it}`?")
        });
        Err(BadInput(format!("unknown account `{name}`: {hint}")))
    }

    /// What was named, by an argument or by `--account`, or else the whole fleet.
    fn scope(&self, named: Option<Scope>) -> Result<Scope, BadInput> {
        let scope = named.or(self.account.clone().map(Scope::Account)).unwrap_or(Scope::Fleet);
        match (scope.account(), &self.account) {
            (own, Some(option)) if own != Some(option) => {
                Err(BadInput(format!("{scope} is not in the account {option}")))
            }
            (Some(account), _) => self.check_account(account).map(|()| scope),
            (None, _) => Ok(scope),
        }
    }

    /// The same for a command that changes something, for which the whole fleet is no default.
    fn target(&self, Target { scope, all }: &Target) -> Result<Scope, BadInput> {
        if scope.is_none() && self.account.is_none() && !all {
            return Err(BadInput(
                "name an account or a stack such as prod/iam, or pass --all".into(),
            ));
        }
        self.scope(scope.clone())
    }

    /// Prints one line: `value` with `--json`, and else `text`.
    fn report(&self, value: &impl serde::Serialize, text: impl std::fmt::Display) {
        if self.json { output::json(value) } else { output::line(text) }
    }

    async fn broker(&self, role: &str) -> Result<Broker> {
        self.config.require(&["broker"])?;
        Ok(Broker::connect(&self.config.broker, &format!("tfleet {role}")).await?)
    }

    async fn ledger(&self) -> Result<Ledger> {
        self.config.require(&["redis"])?;
        Ok(Ledger::connect(&self.config.redis, self.config.retention).await?)
    }

    fn bucket(&self, aws: &Aws) -> Result<Bucket> {
        Ok(Bucket::open(&self.config.state, aws.for_bucket())?)
    }

    /// The bucket, for those who can do without.
    async fn archive(&self) -> Result<Option<Bucket>> {
        match self.config.state.url {
            Some(_) => self.bucket(&Aws::load().await).map(Some),
            None => Ok(None),
        }
    }

    fn site(&self, aws: &Aws) -> Result<Workspace> {
        let accounts = self.config.required_accounts()?.clone();
        Ok(Workspace::open(self.config.worker.clone(), accounts, self.bucket(aws)?)?)
    }
}
