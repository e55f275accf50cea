//! One module for each command, or family of commands.

mod accounts;
mod changes;
mod ci;
mod client;
mod context;
mod control;
mod convert;
mod credentials;
mod dead_letters;
mod decided;
mod delete;
mod doctor;
mod export;
mod find;
mod get;
mod history;
mod logs;
mod markdown;
mod modules;
mod offline;
mod outcome;
mod plans;
mod retry;
mod rollouts;
mod run;
mod services;
mod state;
mod status;
mod submit;
mod sync;
mod token;
mod undo;

use anyhow::Result;
use clap::CommandFactory;
use tfleet_schemas::StateOperation;

use self::context::Context;
use crate::args::{Args, AtAddress, Command};
use crate::bad_input::BadInput;
use crate::config::Config;
use crate::exit::Exit;
use crate::output;

pub(crate) async fn execute(
    Args { config: path, account: named, actor, json, command }: Args,
) -> Result<Exit> {
    // Completions are printed when a shell starts, so they must work with a broken configuration.
    let needs_no_config = matches!(
        command,
        Command::Completions { .. } | Command::CredentialProcess { .. } | Command::Token { .. }
    );
    let config = if needs_no_config { Config::default() } else { Config::load(path.as_deref())? };
    let remote = if command.is_service() { None } else { config.remote()? };
    let is_actor_named = actor.as_ref().is_some_and(|name| !name.trim().is_empty());
    let login = || ["USER", "LOGNAME"].into_iter().find_map(|name| std::env::var(name).ok());
    let actor = actor.into_iter().chain(login()).find(|name| !name.trim().is_empty());
    let actor = actor.unwrap_or_else(|| submit::SOURCE.to_owned());
    let markdown = command.prints_markdown();
    if json && markdown {
        return Err(BadInput("give either --json or --markdown".to_owned()).into());
    }
    let account = named.first().cloned();
    let fleet_names = Default::default();
    let mut context = Context {
        config,
        path,
        remote,
        account,
        fleet_names,
        actor,
        is_actor_named,
        json,
        markdown,
    };
    if let Command::Account(command) = command {
        return accounts::account(&mut context, command).await;
    }
    context.find_accounts(&command).await;
    let context = &context;
    named.iter().try_for_each(|name| context.check_account(name))?;
    if named.len() > 1 && !matches!(&command, Command::Export(it) if it.iam || it.tgw) {
        let why = "--account can be given several times only for `export --iam` and `export --tgw`";
        return Err(BadInput(why.to_owned()).into());
    }
    match command {
        Command::Validate(files) => offline::validate(context, &files),
        Command::Render(files) => offline::render(context, &files),
        Command::Convert(args) => match &args.terraform {
            Some(folder) => convert::terraform(context, folder, &args.destination).await,
            None => convert::convert(context, &args),
        },
        Command::Export(args) if args.iam || args.tgw => {
            export::resources(context, &named, &args).await
        }
        Command::Export(args) => export::zones(context, &args).await,
        Command::Run(args) => run::run(context, &args).await,
        Command::Submit(args) => sync::submit(context, &args).await,
        Command::Ci(args) => ci::ci(context, &args).await,
        Command::Delete(args) => delete::delete(context, &args).await,
        Command::Undo(args) => undo::undo(context, &args).await,
        Command::RetireKey(args) => credentials::retire_key(context, &args).await,
        Command::Credentials { user } => credentials::credentials(context, &user).await,
        Command::Output(args) => modules::output(context, &args).await,
        Command::Show(args) => modules::show(context, &args).await,
        Command::Graph(args) => modules::graph(context, &args).await,
        Command::Inventory(args) => modules::inventory(context, &args).await,
        Command::Refresh(args) => modules::refresh(context, &args).await,
        Command::Retry(args) => retry::retry(context, &args).await,
        Command::Rollback(args) => modules::rollback(context, &args).await,
        Command::Import { at: AtAddress { change, address }, id } => {
            modules::operate(context, &change, StateOperation::Import { address, id }).await
        }
        Command::Replace(AtAddress { change, address }) => {
            modules::operate(context, &change, StateOperation::Replace { address }).await
        }
        Command::Dispatcher => services::dispatcher(context).await,
        Command::Worker => services::worker(context).await,
        Command::Status(args) => status::status(context, &args).await,
        Command::Find(args) => find::find(context, args).await,
        Command::Get(args) => get::get(context, args).await,
        Command::Plan { plan_id, .. } => plans::show(context, &plan_id).await,
        Command::Approve { decision, wait } => plans::approve(context, &decision, wait).await,
        Command::Reject(args) => plans::reject(context, &args).await,
        Command::Reconcile(args) => control::reconcile(context, &args).await,
        Command::Cancel(args) => control::cancel(context, &args).await,
        Command::Pause(args) => control::pause(context, &args).await,
        Command::Resume(args) => control::resume(context, &args).await,
        Command::Override(args) => control::override_freeze(context, &args).await,
        Command::Rollout(args) => rollouts::rollout(context, &args).await,
        Command::Outcome { run_id } => outcome::outcome(context, run_id).await,
        Command::Logs(args) => logs::logs(context, &args).await,
        Command::History(args) => history::history(context, args).await,
        Command::Account(_) => unreachable!("it has been executed above"),
        Command::Rebuild => state::rebuild(context).await,
        Command::Dead(args) => dead_letters::dead(context, args).await,
        Command::State(args) => state::state(context, args).await,
        Command::Doctor { local } => doctor::doctor(context, local).await,
        Command::Token { name } => token::token(context, &name),
        Command::Dashboard => token::dashboard(context),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Args::command(), "tfleet", &mut script);
            output::bytes(&script);
            Ok(Exit::Success)
        }
        Command::CredentialProcess { tokens, profile } => {
            output::line(tfleet_worker::credential_process(&tokens, &profile).await?.expose());
            Ok(Exit::Success)
        }
    }
}
