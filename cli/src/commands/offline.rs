//! `validate` and `render`.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::json;
use tfleet_render::{Target, describe_module, render_cluster, stand_in_network};
use tfleet_schemas::{Account, AccountName, Lookups, Resource, Roles, StackRef};

use super::context::Context;
use crate::args::Files;
use crate::exit::Exit;
use crate::output::{self, count};

pub(super) fn validate(context: &Context, files: &Files) -> Result<Exit> {
    let resources = context.read(files)?;
    let (resources, stacks) = (resources.len(), by_stack(&resources).len());
    if context.json {
        output::json(&json!({"resources": resources, "stacks": stacks}));
    } else {
        output::line(format_args!(
            "valid: {} in {}",
            count(resources, "resource"),
            count(stacks, "stack")
        ));
    }
    Ok(Exit::Success)
}

pub(super) fn render(context: &Context, files: &Files) -> Result<Exit> {
    let mut documents = BTreeMap::new();
    for (stack, resources) in by_stack(&context.read(files)?) {
        let (target, lookups) = placeholders(context, &stack, &resources)?;
        let resources: Vec<_> = resources
            .iter()
            .filter_map(|it| it.with_placeholders().at(tfleet_worker::now()))
            .collect();
        for template in resources.iter().filter(|it| matches!(it, Resource::Template(_))) {
            output::warning(format_args!(
                "{} is left out: only a run knows its variables",
                template.id()
            ));
        }
        let mut document = match &resources[..] {
            [Resource::Template(_)] if stack.module().is_some() => continue,
            [Resource::Module(module)] => describe_module(&module.spec),
            [Resource::Cluster(it)] => {
                render_cluster(it, None, &target.account, &it.roles(&Roles::default()))
            }
            _ => {
                let mut configuration = tfleet_render::render(&target, &lookups, &resources);
                configuration.keep_spelling(|_| Vec::new());
                configuration.to_json(&BTreeMap::new())
            }
        };
        // With no configuration there is no account or region to give the provider.
        if let (None, Some(blocks)) = (context.config.known_accounts(), document.as_object_mut()) {
            blocks.remove("provider");
        }
        documents.insert(stack.to_string(), document);
    }
    match context.json {
        true => output::json(&documents),
        false => output::line(serde_json::to_string_pretty(&documents)?),
    }
    Ok(Exit::Success)
}

/// The accounts and AWS look-ups that rendering needs, with placeholders for what is unknown
/// offline.
fn placeholders(
    context: &Context,
    stack: &StackRef,
    resources: &[Resource],
) -> Result<(Target, Lookups)> {
    let account = |name: &AccountName, digit: &str| -> Result<_> {
        let unknown = Account::new(&digit.repeat(12).parse()?, &"us-east-1".parse()?);
        Ok(context.config.accounts.get(name).cloned().unwrap_or(unknown))
    };
    let max_retries = context.config.terraform.aws_max_retries;
    let mut target =
        Target { account: account(&stack.account, "0")?, spokes: BTreeMap::new(), max_retries };
    let mut lookups = Lookups::default();
    if let [Resource::TgwAttachment(attachment)] = resources {
        let spoke = attachment
            .spec
            .vpc
            .account
            .as_ref()
            .map(|name| anyhow::Ok((account(name, "1")?.id, name.clone())));
        target.spokes.extend(spoke.transpose()?);
        let vpc_account = target.spokes.keys().next().unwrap_or(&target.account.id).clone();
        lookups.network = Some(stand_in_network(attachment, &target.account, vpc_account));
    }
    let followed = resources.iter().flat_map(Resource::delegation_sources);
    lookups.name_servers =
        followed.map(|zone| (zone.topic(), vec!["unknown.".to_owned()])).collect();
    Ok((target, lookups))
}

fn by_stack(resources: &[Resource]) -> BTreeMap<StackRef, Vec<Resource>> {
    let mut stacks = BTreeMap::<_, Vec<_>>::new();
    for (stack, part) in resources.iter().flat_map(Resource::placements) {
        stacks.entry(stack).or_default().push(part);
    }
    stacks
}
