//! `validate` and `render`.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::json;
use tfleet_render::Target;
use tfleet_schemas::{Resource, StackRef};

use super::Context;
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
        let account = context.config.accounts.get(&stack.account);
        let target = match account {
            Some(account) => tfleet_worker::target(account, &context.config.terraform),
            None => Target {
                account_id: "0".repeat(12).parse()?,
                region: "us-east-1".parse()?,
                max_retries: 0,
            },
        };
        let mut document = tfleet_render::render(&target, &resources).to_json(&BTreeMap::new());
        // With no configuration there is no account or region to give the provider.
        if let (None, Some(blocks)) = (account, document.as_object_mut()) {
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

fn by_stack(resources: &[Resource]) -> BTreeMap<StackRef, Vec<Resource>> {
    let mut stacks = BTreeMap::<_, Vec<_>>::new();
    for (stack, part) in resources.iter().flat_map(Resource::placements) {
        stacks.entry(stack).or_default().push(part);
    }
    stacks
}
