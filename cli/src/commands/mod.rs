//! One module for each command, or family of commands.

mod convert;
mod dead;
mod delete;
mod doctor;
mod export;
mod logins;
mod offline;
mod operate;
mod run;
mod services;
mod state;
mod submit;

use anyhow::Result;
use clap::CommandFactory;
use tfleet_broker::Broker;
use tfleet_bucket::Bucket;
use tfleet_ledger::{Ledger, PlanState};
use tfleet_schemas::{AccountName, Intake, Resource};
use tfleet_worker::{Aws, Site};

use crate::args::{Args, Command, Files};
use crate::config::Config;
use crate::exit::{BadInput, Exit};
use crate::{input, output};

/// The configuration and the global options, and the connections that they describe.
struct Context {
    config: Config,
    account: Option<AccountName>,
    json: bool,
}

pub(crate) async fn execute(Args { config, account, json, command }: Args) -> Result<Exit> {
    // Completions are printed at a shell's start, whatever the state of the configuration.
    let needs_none = matches!(command, Command::Completions { .. } | Command::Redeem { .. });
    let config = if needs_none { Config::default() } else { Config::load(config.as_deref())? };
    let context = &Context { config, account, json };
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
        Command::Dispatcher => services::dispatcher(context).await,
        Command::Worker => services::worker(context).await,
        Command::Status { expiring } => operate::status(context, expiring).await,
        Command::Approve { plan_id } => operate::rule(context, &plan_id, PlanState::Approved).await,
        Command::Reject { plan_id } => operate::rule(context, &plan_id, PlanState::Rejected).await,
        Command::Rebuild => operate::rebuild(context).await,
        Command::Dead(args) => dead::dead(context, args).await,
        Command::State(args) => state::state(context, args).await,
        Command::Doctor { local } => doctor::doctor(context, local).await,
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
        let Files { paths, zone, adopt } = files;
        let options =
            input::Options { account: self.account.clone(), zone: zone.clone(), adopt: *adopt };
        let input = input::read(paths, &options, self.intake())?;
        input.warnings.iter().for_each(output::warning);
        Ok(input.resources)
    }

    fn intake(&self) -> Intake<'_> {
        Intake { accounts: self.config.known_accounts(), now: Some(tfleet_worker::now()) }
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

    async fn broker(&self, role: &str) -> Result<Broker> {
        Ok(Broker::connect(&self.config.broker, &format!("tfleet {role}")).await?)
    }

    async fn ledger(&self) -> Result<Ledger> {
        Ok(Ledger::connect(&self.config.redis, self.config.retention).await?)
    }

    fn bucket(&self, aws: &Aws) -> Result<Bucket> {
        Ok(Bucket::open(&self.config.state, aws.for_bucket())?)
    }

    fn site(&self, aws: &Aws) -> Result<Site> {
        let accounts = self.config.required_accounts()?.clone();
        Ok(Site::open(self.config.worker.clone(), accounts, self.bucket(aws)?)?)
    }
}
