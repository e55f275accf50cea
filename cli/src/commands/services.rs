//! `dispatcher` and `worker`.
//!
//! Each exits at once if RabbitMQ or Redis is unreachable at its start, which is nearly always a
//! mistake in the configuration. After that it reconnects for ever.

use std::sync::Arc;

use anyhow::Result;
use tfleet_broker::Broker;
use tfleet_config::Watcher;
use tfleet_dispatcher::{Dispatcher, Rules};
use tfleet_ledger::Ledger;
use tfleet_telemetry::{Exporter, metrics};
use tfleet_worker::{Aws, Runner, Worker, Workspace};
use tokio::sync::Mutex;

use super::context::Context;
use crate::accounts::{Follower, Publisher};
use crate::bad_input::BadInput;
use crate::config::Config;
use crate::exit::Exit;
use crate::{health, own_token, reload, signals};

pub(super) async fn dispatcher(context: &Context) -> Result<Exit> {
    let config = &context.config;
    let watcher = Watcher::new(&config.metadata)?;
    let accounts = config.service_accounts()?;
    let (mut first, _traces) = (rules(config, config)?, export(config, "tfleet-dispatcher")?);
    let (broker, ledger) = connect(context, "dispatcher").await?;
    let [stop] = signals::tokens()?;

    let (settings, http, bucket) =
        (config.dispatcher, config.http.clone(), context.optional_bucket().await?);
    let publisher = Publisher::start(accounts, ledger.clone(), bucket.clone()).await?;
    first.accounts = publisher.accounts().await;
    let dispatcher =
        Arc::new(Dispatcher::new(settings, http, first, broker.clone(), ledger.clone(), bucket));
    let (probed, scraped) = (dispatcher.clone(), dispatcher.clone());
    let router = tfleet_dispatcher::router(dispatcher.clone())
        .merge(health::probes((broker, ledger.clone()), move || probed.is_ready()))
        .merge(health::metrics(move || async move { scraped.metrics().await }));
    health::serve(("http.listen", config.http.listen), router).await?;

    let apply = async |new: &Config| {
        let (accounts, rules) = (new.service_accounts()?, rules(new, config)?);
        let configured = publisher.configure(accounts).await?;
        dispatcher.reconfigure(Rules { accounts: configured.accounts(), ..rules });
        Ok(())
    };
    let reloads =
        reload::run(watcher, context.path.as_deref(), config, ("dispatcher", &ledger), apply);
    tokio::select! {
        () = dispatcher.serve(&stop) => Ok(Exit::Success),
        never = reloads => match never {},
        never = publisher.serve(|accounts| dispatcher.set_accounts(accounts)) => match never {},
    }
}

pub(super) async fn worker(context: &Context) -> Result<Exit> {
    let config = &context.config;
    let watcher = Watcher::new(&config.metadata)?;
    let (aws, _traces) = (Aws::load().await, export(config, "tfleet-worker")?);
    let (accounts, bucket) = (config.service_accounts()?, context.bucket(&aws).await?);
    let (broker, ledger) = connect(context, "worker").await?;
    let follower = Follower::start(accounts, ledger.clone(), Some(bucket.clone())).await?;
    let workspace = Workspace::open(config.worker.clone(), follower.accounts(), bucket, &aws)?;
    let runner = Runner::start(
        workspace,
        config.terraform.clone(),
        config.policy.clone(),
        &aws,
        Some(&ledger),
    )
    .await?;
    let [stop, interrupt] = signals::tokens()?;

    let worker = Arc::new(Worker::new(runner, broker.clone(), ledger.clone(), stop, interrupt));
    worker.set_accounts_version(follower.version());
    let follower = Mutex::new(follower);
    if let Some(address) = config.worker.listen {
        let probed = Arc::downgrade(&worker);
        let is_ready = move || probed.upgrade().is_some_and(|worker| worker.is_ready());
        let router = health::probes((broker, ledger.clone()), is_ready)
            .merge(health::metrics(async || metrics::of_worker()));
        health::serve(("worker.listen", address), router).await?;
    }

    let apply = async |new: &Config| {
        let mut follower = follower.lock().await;
        let mut next = follower.clone();
        next.configure(new.service_accounts()?).await?;
        worker.reconfigure((next.accounts(), &new.worker, new.policy.clone()), &aws).await?;
        *follower = next;
        Ok(())
    };
    let reloads = reload::run(watcher, context.path.as_deref(), config, ("worker", &ledger), apply);
    tokio::select! {
        () = worker.clone().serve() => Ok(Exit::Success),
        never = reloads => match never {},
        never = Follower::serve(&follower, &worker, &aws) => match never {},
    }
}

/// `first` is the configuration that the dispatcher started with. Its `[http]` applies until a
/// restart. The accounts are left for the caller to fill in.
fn rules(config: &Config, first: &Config) -> Result<Rules> {
    config.require(&["access", "webhooks"])?;
    config.access.check(&first.http).map_err(BadInput)?;
    let (staging, mut access, webhooks) =
        (config.rollout.clone(), config.access.clone(), config.webhooks.clone());
    if !access.authenticates_http() {
        let path = first.token_file();
        let file = path.display();
        match own_token::read_or_create(&path) {
            Ok(token) => {
                access.set_own_token(&token);
                tracing::info!(%file, "the API takes the token in this file; `tfleet dashboard` prints a sign-in link");
            }
            Err(error) => {
                tracing::warn!(%file, %error, "the API and the dashboard are off: they need [access], or a writable http.token_file")
            }
        }
    }
    for name in access.undefined_tokens() {
        tracing::warn!("a grant names a token, and there is no [access.tokens.{name}]");
    }
    for (name, _) in webhooks.iter().filter(|(_, webhook)| webhook.has_weak_secret()) {
        tracing::warn!(
            "Standard Webhooks' libraries want webhooks.{name}.secret to be 24 bytes or more, in base64"
        );
    }
    Ok(Rules { accounts: Default::default(), staging, access, webhooks })
}

fn export(config: &Config, service: &'static str) -> Result<Option<Exporter>> {
    config.require(&["telemetry"])?;
    Ok(Exporter::start(&config.telemetry, service)?)
}

async fn connect(context: &Context, role: &str) -> Result<(Broker, Ledger)> {
    let (broker, ledger) = (context.broker(role).await?, context.ledger().await?);
    broker.check_version().await?;
    ledger.check_server().await?;
    // Errors are ignored: a Redis user without permission for INFO can still run a fleet.
    for warning in ledger.unsafe_settings().await.unwrap_or_default() {
        tracing::warn!("{warning}");
    }
    Ok((broker, ledger))
}
