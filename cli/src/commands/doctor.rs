//! `doctor`.

use anyhow::{Result, bail};
use console::style;
use futures::{StreamExt, stream};
use serde::Serialize;
use serde_json::Value;
use tfleet_broker::Queue;
use tfleet_sandbox::Kernel;
use tfleet_schemas::AccountSummary;
use tfleet_terraform::PolicyDecision;
use tfleet_worker::Aws;

use super::context::Context;
use crate::exit::Exit;
use crate::output::{self, count, plain};
use crate::remote::Remote;

const ACCOUNTS_AT_ONCE: usize = 8;

#[derive(Serialize)]
struct CheckResult {
    check: String,
    status: CheckStatus,
    message: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum CheckStatus {
    Ok,
    Warning,
    Failed,
}

/// A passed check's message, and its warnings.
type Checked = Result<(String, Vec<String>)>;

pub(super) async fn doctor(context: &Context, local: bool) -> Result<Exit> {
    let mut exit = Exit::Success;
    let mut report = |check: &str, checked: Checked| {
        let (headline, warnings) = match checked {
            Ok((message, warnings)) => ((CheckStatus::Ok, message), warnings),
            Err(error) => ((CheckStatus::Failed, error.to_string()), Vec::new()),
        };
        if headline.0 == CheckStatus::Failed {
            exit = Exit::Failed;
        }
        for (status, message) in [headline]
            .into_iter()
            .chain(warnings.into_iter().map(|text| (CheckStatus::Warning, text)))
        {
            print(&CheckResult { check: check.to_owned(), status, message }, context.json);
        }
    };

    if let Some(remote) = context.remote.as_ref().filter(|_| !local) {
        report("api", api(remote).await);
        report("workers", workers(remote).await);
        return Ok(exit);
    }

    let aws = &Aws::load().await;
    report("terraform", terraform(context).await);
    if context.config.worker.modules.is_in_use() {
        report("sandbox", sandbox(context));
    }
    report("state", state(context, aws).await);
    if !context.config.policy.command.is_empty() {
        report("policy", policy(context).await);
    }
    if !local {
        report("broker", broker(context).await);
        report("redis", redis(context).await);
    }
    if context.config.account_settings.organization.is_some() {
        report("organization", organization(context, aws).await);
    }
    match context.config.required_accounts() {
        Err(error) => report("accounts", Err(error.into())),
        Ok(accounts) => {
            let chosen = accounts
                .iter()
                .filter(|(_, account)| account.set_aside.is_none())
                .filter(|(name, _)| context.account.as_ref().is_none_or(|only| only == *name));
            let checks = chosen.map(|(name, account)| async move {
                let checked = aws.check(account, &context.config.worker).await;
                (
                    name,
                    checked.map(|()| {
                        (format!("the credentials are those of {}", account.id), Vec::new())
                    }),
                )
            });
            let mut checks = stream::iter(checks).buffered(ACCOUNTS_AT_ONCE);
            while let Some((name, checked)) = checks.next().await {
                report(&format!("account {name}"), checked.map_err(Into::into));
            }
        }
    }
    Ok(exit)
}

async fn organization(context: &Context, aws: &Aws) -> Checked {
    let (settings, accounts) = (&context.config.account_settings, &context.config.accounts);
    let listed = crate::accounts::list_organization(settings, aws).await?;
    let unmatched =
        tfleet_config::check_accounts(accounts, &settings.freezes, &settings.waves).err();
    let undecided = accounts.iter().filter_map(|it| AccountSummary::of(it).warning());
    let message = format!("it lists {} to manage", count(listed.len(), "account"));
    Ok((message, unmatched.into_iter().chain(undecided).collect()))
}

async fn api(remote: &Remote) -> Checked {
    let me: Value = remote.get("/me", &[]).await?;
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let roles: Vec<_> =
        me["grants"].as_array().into_iter().flatten().map(|it| text(&it["role"])).collect();
    let (base_url, name) = (&remote.base_url, text(&me["name"]));
    if roles.is_empty() {
        bail!("{base_url} gives {name} no role");
    }
    Ok((format!("{base_url} knows you as {name}: {}", roles.join(", ")), Vec::new()))
}

async fn workers(remote: &Remote) -> Checked {
    match remote.get::<Value>("/workers", &[]).await?["workers"].as_array().map_or(0, Vec::len) {
        0 => bail!("no worker is running"),
        workers => Ok((format!("{} running", count(workers, "worker")), Vec::new())),
    }
}

async fn terraform(context: &Context) -> Checked {
    let settings = &context.config.terraform;
    let data = tfleet_terraform::DataDir::open(&context.config.worker.data_folder())?;
    let terraform =
        tfleet_terraform::Terraform::prepare(settings, tfleet_worker::PROVIDER, data.into())
            .await?;
    let proxy = if terraform.has_proxy() {
        "with the provider proxy"
    } else {
        "without the provider proxy"
    };
    let fell_back = settings.provider_gate && !terraform.has_proxy();
    let warning =
        fell_back.then(|| "the provider proxy cannot be used, so runs are slow".to_owned());
    Ok((format!("{}, {proxy}", terraform.version()), warning.into_iter().collect()))
}

fn sandbox(context: &Context) -> Checked {
    if context.config.worker.modules.sandbox().is_none() {
        let warning =
            "with modules.sandbox = false, a module can read all that the worker can".to_owned();
        return Ok(("off".to_owned(), vec![warning]));
    }
    let data = tfleet_terraform::DataDir::open(&context.config.worker.data_folder())?;
    let kernel = match Kernel::probe(data.working_folder()?.path()) {
        Ok(kernel) => kernel,
        Err(why) => bail!("modules are refused, since {why}"),
    };
    let signals = if kernel.limits_signals() { "Landlock" } else { "seccomp" };
    let enforced = format!(
        "Landlock {} confines files, seccomp confines connections, and {signals} confines signals",
        kernel.landlock
    );
    Ok((enforced, Vec::new()))
}

async fn state(context: &Context, aws: &Aws) -> Checked {
    context.bucket(aws).await?.probe().await?;
    Ok((
        format!(
            "{} supports conditional writes",
            context.config.state.url.as_deref().unwrap_or_default()
        ),
        Vec::new(),
    ))
}

async fn policy(context: &Context) -> Checked {
    let empty = serde_json::json!({"resource_changes": [], "tfleet": {}});
    match context.config.policy.ask(&empty, &Default::default(), &Default::default()).await {
        PolicyDecision::Denied(why) | PolicyDecision::Failed(why) => {
            bail!("the policy blocks even an empty plan: {why}")
        }
        PolicyDecision::Allowed | PolicyDecision::Interrupted => {
            Ok(("the policy allows an empty plan".into(), Vec::new()))
        }
    }
}

async fn broker(context: &Context) -> Checked {
    let broker = context.broker("doctor").await?;
    broker.check_version().await?;
    let (events, jobs) = (broker.depth(Queue::Events).await?, broker.depth(Queue::Jobs).await?);
    let dead = broker.depth(Queue::Dead).await?;
    broker.close().await;
    let warning = (dead > 0)
        .then(|| format!("{}: see `tfleet dead list`", count(dead as usize, "dead letter")));
    let waiting =
        format!("{} and {} queued", count(events as usize, "event"), count(jobs as usize, "job"));
    Ok((waiting, warning.into_iter().collect()))
}

async fn redis(context: &Context) -> Checked {
    let ledger = context.ledger().await?;
    ledger.check_server().await?;
    ledger.check_writable().await?;
    let stacks = ledger.stacks(&tfleet_schemas::Scope::Fleet).await?.len();
    let unknown = |error| vec![format!("Redis's settings cannot be checked: {error}")];
    Ok((
        format!("the ledger has {}", count(stacks, "stack")),
        [ledger.unsafe_settings().await.unwrap_or_else(unknown), ledger.refusals().await?].concat(),
    ))
}

fn print(result: &CheckResult, as_json: bool) {
    let label = match result.status {
        _ if as_json => return output::json(result),
        CheckStatus::Ok => style("ok").green(),
        CheckStatus::Warning => style("warning").yellow(),
        CheckStatus::Failed => style("failed").red(),
    };
    output::line(format_args!(
        "{label:<7}  {}: {}",
        style(&result.check).bold(),
        plain(&result.message)
    ));
}
