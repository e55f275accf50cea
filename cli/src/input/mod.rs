//! Reads resources from files.
//!
//! Every format becomes the same tree, which remembers its lines. The rules are all in
//! `tfleet_schemas`, so a file and an event are judged alike; this module only turns the JSON
//! Pointers of their problems back into lines.

mod error;
mod octodns;
mod source;
#[cfg(test)]
mod tests;
mod text;
mod tree;
mod yaml;

use std::collections::BTreeMap;
use std::path::PathBuf;

use tfleet_schemas::{AccountName, Claims, Intake, Kind, Resource, ResourceKey, parse_resources};

pub(crate) use self::error::InputErrors;
use self::error::{Fault, Place};
use self::source::Source;
pub(crate) use self::text::decode_text;
use self::tree::Node;

/// What the command line supplies where a file is silent.
#[derive(Debug, Clone, Default)]
pub(crate) struct Options {
    pub account: Option<AccountName>,
    /// The zone of an octoDNS file, if its name does not tell.
    pub zone: Option<String>,
}

/// Reads files, folders, and `-` for standard input: all of their resources, or all of their
/// errors.
pub(crate) fn read(
    paths: &[PathBuf],
    options: &Options,
    intake: Intake<'_>,
) -> Result<Vec<Resource>, InputErrors> {
    let mut errors = InputErrors::default();
    let mut batch = Batch { options, intake, resources: Vec::new(), places: BTreeMap::new() };
    for source in source::find(paths, &mut errors) {
        match source.text() {
            Ok(text) => errors.in_file(&source, batch.add_file(&source, &text)),
            Err(cause) => errors.whole(&source, cause),
        }
    }
    let mut claims = Claims::default();
    for resource in &batch.resources {
        if let Err(clash) = claims.admit(resource) {
            errors.whole(&batch.places[&resource.id().key()], clash);
        }
    }
    if batch.resources.is_empty() && errors.is_empty() {
        let paths: Vec<_> = paths.iter().map(|path| Source::at(path).to_string()).collect();
        errors.whole(paths.join(", "), "no resources found");
    }
    if errors.is_empty() { Ok(batch.resources) } else { Err(errors) }
}

/// The resources so far, and where each was declared.
struct Batch<'a> {
    options: &'a Options,
    intake: Intake<'a>,
    resources: Vec<Resource>,
    places: BTreeMap<ResourceKey, Place>,
}

impl Batch<'_> {
    fn add_file(&mut self, source: &Source, text: &str) -> Vec<Fault> {
        let mut faults = Vec::new();
        for document in yaml::parse(text, &mut faults) {
            if octodns::recognises(&document) {
                let zone = octodns::convert(&document, source, self.options, &mut faults);
                // A pointer would lead into the converted zone, which its author has never seen.
                let problems = zone.map(|zone| self.add(source, &zone)).unwrap_or_default();
                faults.extend(problems.into_iter().map(Fault::without_pointer));
            } else {
                faults
                    .extend(document.one_or_many().iter().flat_map(|node| self.add(source, node)));
            }
        }
        faults
    }

    fn add(&mut self, source: &Source, node: &Node) -> Vec<Fault> {
        if node.entries().is_none() {
            let message = "expected a resource: a mapping with kind, name and spec";
            return vec![Fault::new(node.line, message)];
        }
        let mut data = node.to_json();
        let kind = data["kind"].as_str().and_then(|kind| kind.parse().ok());
        let lacks_account = kind.is_some_and(Kind::has_account) && data["account"].is_null();
        if let Some(account) = self.options.account.as_ref().filter(|_| lacks_account) {
            data["account"] = account.as_str().into();
        }
        match parse_resources(&data, self.intake) {
            Ok(resources) => {
                let place = Place::line(source, node.line);
                let clashes = resources.into_iter().filter_map(|one| self.keep(one, &place).err());
                clashes.map(|message| Fault::new(node.line, message)).collect()
            }
            Err(problems) => problems
                .into_iter()
                .map(|problem| match problem.path.as_str() {
                    "/account" if data["account"].is_null() => {
                        Fault::new(node.line, "no account is named: pass --account NAME")
                    }
                    _ => Fault::from_problem(node, problem),
                })
                .collect(),
        }
    }

    fn keep(&mut self, resource: Resource, place: &Place) -> Result<(), String> {
        let id = resource.id();
        if let Some(first) = self.places.get(&id.key()) {
            return Err(format!("duplicate resource: {id} is also declared at {first}"));
        }
        self.places.insert(id.key(), place.clone());
        self.resources.push(resource);
        Ok(())
    }
}
