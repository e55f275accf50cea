//! `find`.

use anyhow::Result;
use tfleet_dispatcher::answers::{Hit, Hits};
use tfleet_schemas::{Command, SearchQuery};

use super::context::Context;
use crate::args::Find;
use crate::exit::Exit;
use crate::output::{self, cell};

pub(super) async fn find(context: &Context, Find { text, limit }: Find) -> Result<Exit> {
    let query = SearchQuery { q: text.clone(), account: context.account.clone(), limit };
    let Hits { items, more } = context.ask(Command::Find(query)).await?;
    let Some(first) = items.first() else {
        output::note(format_args!("nothing matches {text:?}"));
        return Ok(Exit::Failed);
    };
    if context.json {
        items.iter().for_each(output::json);
    } else {
        output::table(
            ["ACCOUNT", "RESOURCE", "WHAT", "MATCHED", "LAST CHANGED"],
            items.iter().map(row),
        );
        let Hit { kind, name, stack, .. } = first;
        let account = if kind.has_account() {
            format!(" --account {}", stack.account)
        } else {
            String::new()
        };
        output::note(format_args!(
            "\nTo see what changed: tfleet get {kind} {}{account} --versions",
            cell(name)
        ));
    }
    if more {
        output::note(format_args!("more than {limit} match: raise --limit, or name an account"));
    }
    Ok(Exit::Success)
}

fn row(hit: &Hit) -> [String; 5] {
    let address = hit.address.as_ref().map(ToString::to_string);
    let set = hit.set.as_ref().map(|it| format!(" (set {it})")).unwrap_or_default();
    let changed = [
        hit.changed_at.map(|at| format!("{at:.0}")),
        hit.changed_by.as_ref().map(|actor| format!("by {actor}")),
    ];
    [
        hit.stack.account.to_string(),
        format!("{} {}{set}", hit.kind, hit.name),
        hit.record.clone().or(address).unwrap_or_default(),
        hit.matched.clone(),
        Vec::from_iter(changed.into_iter().flatten()).join(" "),
    ]
    .map(|text| cell(&text))
}
