//! `convert`.

use anyhow::Result;

use super::Context;
use crate::args::Convert;
use crate::exit::Exit;
use crate::tidy::{self, Document};

pub(super) fn convert(context: &Context, args: &Convert) -> Result<Exit> {
    let resources = context.read(&args.files)?.into_iter();
    let documents: Vec<_> =
        resources.map(|resource| Document { resource, comments: Vec::new() }).collect();
    tidy::deliver(&documents, &args.destination, context.json)?;
    Ok(Exit::Success)
}
