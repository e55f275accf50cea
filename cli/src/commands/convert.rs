//! `convert`.

use anyhow::Result;
use tfleet_formats::Document;

use super::context::Context;
use crate::args::Convert;
use crate::exit::Exit;
use crate::output;

pub(super) fn convert(context: &Context, args: &Convert) -> Result<Exit> {
    let resources = context.read(&args.files)?.into_iter();
    let documents: Vec<_> =
        resources.map(|resource| Document { resource, comments: Vec::new() }).collect();
    output::documents(&documents, &args.destination, context.json)?;
    Ok(Exit::Success)
}
