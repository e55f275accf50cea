//! `dispatcher` and `worker`.
//!
//! Each fails at once if RabbitMQ or Redis is out of reach at its start, which is nearly always a
//! mistake in the configuration. From then on it reconnects for ever.

use std::sync::Arc;

use anyhow::Result;
use tfleet_broker::Broker;
use tfleet_dispatcher::Dispatcher;
use tfleet_ledger::Ledger;
use tfleet_worker::{Aws, Runner, Worker};

use super::Context;
use crate::exit::Exit;
use crate::{health, signals};

pub(super) async fn dispatcher(context: &Context) -> Result<Exit> {
    let config = &context.config;
    let accounts = config.required_accounts()?.clone();
    let (broker, ledger) = connect(context, "dispatcher").await?;
    let [stop] = signals::stages()?;

    let (settings, staging, bucket) =
        (config.dispatcher, config.rollout.clone(), context.archive().await?);
    let dispatcher = Arc::new(Dispatcher::new(
        settings,
        staging,
        accounts,
        broker.clone(),
        ledger.clone(),
        bucket,
    ));
    let probed = dispatcher.clone();
    health::serve(("http.listen", config.http.listen), (broker, ledger), move || probed.is_ready())
        .await?;
    dispatcher.serve(&stop).await;
    Ok(Exit::Success)
}

pub(super) async fn worker(context: &Context) -> Result<Exit> {
    let (config, aws) = (&context.config, Aws::load().await);
    let site = context.site(&aws)?;
    let (broker, ledger) = connect(context, "worker").await?;
    let runner =
        Runner::start(site, config.terraform.clone(), config.policy.clone(), &aws, Some(&ledger))
            .await?;
    let [stop, interrupt] = signals::stages()?;

    let worker = Arc::new(Worker::new(runner, broker.clone(), ledger.clone(), stop, interrupt));
    if let Some(address) = config.worker.listen {
        let probed = Arc::downgrade(&worker);
        let is_ready = move || probed.upgrade().is_some_and(|worker| worker.is_ready());
        health::serve(("worker.listen", address), (broker, ledger), is_ready).await?;
    }
    worker.serve().await;
    Ok(Exit::Success)
}

async fn connect(context: &Context, role: &str) -> Result<(Broker, Ledger)> {
    let (broker, ledger) = (context.broker(role).await?, context.ledger().await?);
    // A user that may not ask for INFO can still do all that a fleet needs.
    for warning in ledger.unsafe_settings().await.unwrap_or_default() {
        tracing::warn!("{warning}");
    }
    Ok((broker, ledger))
}
