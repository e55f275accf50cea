//! `output`, `show`, `graph`, `inventory`, `refresh`, `rollback`, `import` and `replace`.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, bail};
use serde_json::Value;
use tfleet_dispatcher::answers::Statuses;
use tfleet_schemas::{
    Command, Kind, Mode, ModuleView, Request, Resource, ResourceId, Scope, StackRef, StateOperation,
};
use tfleet_worker::{Aws, LocalOptions};

use super::context::Context;
use super::{run, submit};
use crate::args::{Graph, ModuleChange, Named, Outputs, StackCommand, WaitOptions};
use crate::bad_input::BadInput;
use crate::exit::Exit;
use crate::output::{self, plain};

const MODULE_KINDS: [Kind; 2] = [Kind::Module, Kind::Cluster];

pub(super) async fn output(context: &Context, Outputs { of, output }: &Outputs) -> Result<Exit> {
    let (stack, view) = context.view(of, &MODULE_KINDS).await?;
    match output {
        Some(name) => print_one(context, &stack, &view, name)?,
        None if context.json => output::json(&view.outputs),
        None => {
            view.outputs.iter().for_each(|(name, it)| output::line(format_args!("{name} = {it}")));
            let hidden = view.sensitive_outputs.iter();
            hidden.for_each(|name| output::line(format_args!("{name} = (sensitive)")));
        }
    }
    Ok(Exit::Success)
}

pub(super) async fn inventory(context: &Context, of: &Named) -> Result<Exit> {
    let (stack, view) = context.view(of, &[Kind::Cluster]).await?;
    print_one(context, &stack, &view, "inventory").map(|()| Exit::Success)
}

pub(super) async fn show(context: &Context, of: &Named) -> Result<Exit> {
    let (_, view) = context.view(of, &MODULE_KINDS).await?;
    context.report(&view, plain(view.objects.trim()));
    Ok(Exit::Success)
}

pub(super) async fn graph(context: &Context, Graph { of, svg }: &Graph) -> Result<Exit> {
    let (_, ModuleView { graph, .. }) = context.view(of, &MODULE_KINDS).await?;
    match svg {
        Some(file) => std::fs::write(file, output::draw(&graph)?)
            .map_err(|cause| anyhow!("cannot write {}: {cause}", file.display()))?,
        None => context.report(&graph, graph.trim_end()),
    }
    Ok(Exit::Success)
}

pub(super) async fn refresh(
    context: &Context,
    StackCommand { of, waiting }: &StackCommand,
) -> Result<Exit> {
    refresh_or_retry(context, context.locate(of, &MODULE_KINDS).await?, Mode::Refresh, waiting)
        .await
}

/// `mode` is [`Mode::Refresh`] or [`Mode::Retry`].
pub(super) async fn refresh_or_retry(
    context: &Context,
    stack: StackRef,
    mode: Mode,
    waiting: &WaitOptions,
) -> Result<Exit> {
    if context.is_local(&stack).await? {
        let (aws, stacks) = (Aws::load().await, BTreeMap::from([(stack, Default::default())]));
        let options = LocalOptions { operation: Some(mode), ..LocalOptions::default() };
        return run::run_stacks(
            context,
            (context.workspace(&aws).await?, &aws),
            stacks,
            options,
            None,
        )
        .await;
    }
    let scope = Scope::Stack(stack);
    let command =
        if mode == Mode::Refresh { Command::Refresh { scope } } else { Command::Retry { scope } };
    submit::publish(context, &submit::event(context, Request::Command(command)), waiting).await
}

pub(super) async fn rollback(context: &Context, change: &ModuleChange) -> Result<Exit> {
    let (stack, view) = context.view(&change.of, &MODULE_KINDS).await?;
    let earlier =
        view.way_back.ok_or_else(|| BadInput(format!("{stack} has no earlier version")))?;
    send(context, stack, earlier, change).await
}

/// Sends the applied version with the operation in it.
pub(super) async fn operate(
    context: &Context,
    change: &ModuleChange,
    operation: StateOperation,
) -> Result<Exit> {
    let (stack, view) = context.view(&change.of, &[Kind::Module]).await?;
    let Some(Resource::Module(mut module)) = view.current else {
        bail!(BadInput(format!(
            "a newer version of {stack} is pending, or you may not publish it: see `tfleet status {stack}`"
        )));
    };
    (module.revision, module.spec.operation) = (None, Some(operation));
    send(context, stack, Resource::Module(module), change).await
}

async fn send(
    context: &Context,
    stack: StackRef,
    resource: Resource,
    ModuleChange { sending, approve, .. }: &ModuleChange,
) -> Result<Exit> {
    let request = Request::Put(vec![resource]);
    if context.is_local(&stack).await? {
        let options = LocalOptions {
            dry_run: sending.dry_run,
            allow_deletion: *approve,
            override_freeze: sending.override_freeze.as_deref(),
            ..LocalOptions::default()
        };
        run::apply(context, &request, options, None).await
    } else if *approve {
        bail!(BadInput(format!(
            "a fleet owns {stack}: drop --approve, and approve the held plan with `tfleet approve`"
        )))
    } else {
        submit::send(context, request, sending).await
    }
}

fn print_one(context: &Context, stack: &StackRef, view: &ModuleView, name: &str) -> Result<()> {
    match view.outputs.get(name) {
        Some(value @ Value::String(text)) => {
            context.report(value, plain(text.strip_suffix('\n').unwrap_or(text)))
        }
        Some(value) => output::json(value),
        None if view.sensitive_outputs.iter().any(|it| it == name) => {
            bail!(BadInput(format!("the output {name} is sensitive, so only the state has it")))
        }
        None => {
            let known = Vec::from_iter(view.outputs.keys().map(String::as_str)).join(", ");
            bail!(BadInput(format!("{stack} has no output {name}; it has: {known}")))
        }
    }
    Ok(())
}

impl Context {
    async fn view(&self, of: &Named, kinds: &[Kind]) -> Result<(StackRef, ModuleView)> {
        let stack = self.locate(of, kinds).await?;
        let view = match &self.remote {
            Some(remote) => remote.get("/modules/view", &[("stack", &stack.to_string())]).await?,
            None => self.workspace(&Aws::load().await).await?.view(&stack).await?,
        };
        Ok((stack, view))
    }

    /// The stack that a name refers to. It is an error if there is none, or more than one.
    async fn locate(&self, Named { name }: &Named, kinds: &[Kind]) -> Result<StackRef> {
        let named = name.contains('/').then(|| name.parse()).transpose();
        let scope = self
            .scope(named.map_err(|why: tfleet_schemas::InvalidText| BadInput(why.to_string()))?)?;
        let stacks_in = |account: &_| {
            let id = |kind: &Kind| ResourceId {
                kind: *kind,
                account: Some(Clone::clone(account)),
                name: name.clone(),
            };
            Vec::from_iter(kinds.iter().filter_map(|kind| id(kind).stack()))
        };
        let mut found = match (&scope, &self.remote) {
            (Scope::Stack(stack), _) => vec![stack.clone()],
            (_, Some(_)) => {
                let Statuses { stacks, .. } = self.ask(Command::Status { scope }).await?;
                stacks
                    .into_iter()
                    .map(|it| it.stack)
                    .filter(|it| stacks_in(&it.account).contains(it))
                    .collect()
            }
            (_, None) => {
                let accounts = self.config.required_accounts()?.keys();
                let candidates = accounts.flat_map(stacks_in).filter(|it| scope.includes(it));
                self.workspace(&Aws::load().await)
                    .await?
                    .having_releases(candidates.collect())
                    .await?
            }
        };
        found.retain(|stack| stack.module().is_some_and(|key| kinds.contains(&key.kind())));
        match &found[..] {
            [only] => Ok(only.clone()),
            [] => {
                let kinds = Vec::from_iter(kinds.iter().map(|it| it.as_str())).join(" or ");
                bail!(BadInput(format!("no {kinds} {name} has been applied")))
            }
            several => {
                let stacks = Vec::from_iter(several.iter().map(ToString::to_string)).join(", ");
                bail!(BadInput(format!("{name} could be any of these, so name one: {stacks}")))
            }
        }
    }

    async fn is_local(&self, stack: &StackRef) -> Result<bool> {
        Ok(self.remote.is_none()
            && self.workspace(&Aws::load().await).await?.is_local(stack).await?)
    }
}
