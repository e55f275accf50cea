//! Reads resources from files.
//!
//! Every format becomes the same tree, which remembers its lines. The rules are all in
//! `tfleet_schemas`, so a file and an event are judged alike; this module only turns the JSON
//! Pointers of their problems back into lines.

mod bind;
mod error;
mod foreign;
mod listing;
mod live;
mod module;
mod octodns;
mod source;
#[cfg(test)]
pub(crate) mod tests;
mod text;
mod tree;
mod yaml;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use tfleet_schemas::{
    AccountName, ChangeRequest, Claims, Graph, Kind, Resource, ValidationContext, parse_resources,
};

use self::error::{Fault, Line, Report};
pub(crate) use self::error::{InputErrors, Remark};
pub(crate) use self::live::{Described, describe};
use self::source::Source;
pub(crate) use self::text::decode_text;
use self::tree::Node;

/// What the command line supplies where a file is silent.
#[derive(Debug, Clone, Default)]
pub(crate) struct Options {
    pub account: Option<AccountName>,
    /// The zone of a file in another tool's format.
    pub zone: Option<String>,
    /// Whether such a zone is taken over if it exists.
    pub adopt: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Input {
    pub resources: Vec<Resource>,
    /// Where the resources may not be what the files' author expects.
    pub warnings: Vec<Remark>,
}

/// Reads files, folders, and `-` for standard input: all of their resources, or all of their errors.
pub(crate) fn read(
    paths: &[PathBuf],
    options: &Options,
    intake: ValidationContext<'_>,
) -> Result<Input, InputErrors> {
    let mut errors = InputErrors::default();
    let sources = source::find(paths, &mut errors);
    let mut files = Vec::new();
    for source in &sources {
        match source.text() {
            Ok(text) => files.push(File::read(source, &text, options, intake)),
            Err(cause) => errors.whole(source, cause),
        }
    }
    let mut files: Vec<_> = without_fragments(files).collect();
    check_together(&mut files);
    check_for_cycles(&mut files);

    let mut input = Input::default();
    for File { source, resources, report } in files {
        input.resources.extend(resources.into_iter().map(|(_, resource)| resource));
        input.warnings.extend(report.remarks(source, &report.warnings));
        errors.0.extend(report.remarks(source, &report.errors));
    }
    if input.resources.is_empty() && errors.0.is_empty() {
        let paths: Vec<_> = paths.iter().map(|path| Source::at(path).to_string()).collect();
        errors.whole(paths.join(", "), "no resources found");
    }
    if errors.0.is_empty() { Ok(input) } else { Err(errors) }
}

/// Reports each resource that cannot exist beside an earlier one.
fn check_together(files: &mut [File<'_>]) {
    let (mut places, mut claims) = (BTreeMap::new(), Claims::default());
    for File { source, resources, report } in files {
        for (line, resource) in &*resources {
            let id = resource.id();
            let admitted = match places.insert(id.key(), report.place(&source, *line)) {
                Some(other) => Err(format!("duplicate resource: {id} is also declared at {other}")),
                None => claims.admit(resource),
            };
            report.check(admitted.map_err(|clash| Fault::new(*line, clash)));
        }
    }
}

fn check_for_cycles(files: &mut [File<'_>]) {
    let all = files
        .iter()
        .enumerate()
        .flat_map(|(index, file)| file.resources.iter().map(move |it| (index, it)));
    let needy = all.filter(|(_, (_, resource))| !resource.controls().needs.is_empty());
    let (places, requests): (Vec<_>, Vec<_>) =
        needy.map(|(file, (line, it))| ((file, *line), ChangeRequest::from(it))).unzip();
    if let Some((index, path)) = Graph::new(requests.iter().enumerate()).cycle() {
        let (file, line) = places[index];
        files[file].report.errors.push(Fault::new(line, path));
    }
}

/// A file that another includes is no zone of its own. Two that include each other both stay, or
/// nothing would report the loop.
fn without_fragments(files: Vec<File<'_>>) -> impl Iterator<Item = File<'_>> {
    let own = |file: &File| file.source.path().map(source::real).unwrap_or_default();
    let inclusions: BTreeSet<_> = files
        .iter()
        .flat_map(|file| {
            file.report.included.iter().map(move |path| (own(file), source::real(path)))
        })
        .collect();
    let mutual =
        |(outer, inner): &(PathBuf, PathBuf)| inclusions.contains(&(inner.clone(), outer.clone()));
    let fragments: BTreeSet<_> =
        inclusions.iter().filter(|pair| !mutual(pair)).map(|(_, inner)| inner.clone()).collect();
    files.into_iter().filter(move |file| !fragments.contains(&own(file)))
}

/// What one file declares.
struct File<'a> {
    source: &'a Source,
    resources: Vec<(Line, Resource)>,
    report: Report,
}

impl<'a> File<'a> {
    fn read(
        source: &'a Source,
        text: &str,
        options: &Options,
        intake: ValidationContext<'_>,
    ) -> Self {
        let mut report = Report::default();
        let (mut own, mut foreign) = (Vec::new(), Vec::new());
        if !source.is_yaml() && bind::recognises(text) {
            foreign.extend(bind::convert(text, source, options, &mut report));
        } else {
            for document in yaml::parse(text, &mut report.errors) {
                if listing::recognises(&document) {
                    foreign.extend(listing::convert(&document, source, options, &mut report));
                } else if octodns::recognises(&document) {
                    foreign.extend(octodns::convert(&document, source, options, &mut report));
                } else {
                    own.extend_from_slice(document.one_or_many());
                }
            }
        }

        let mut file = Self { source, resources: Vec::new(), report };
        for node in &own {
            file.add(node.line, check(node, source, options, intake));
        }
        for zone in &foreign {
            // A pointer would lead into the converted zone, which its author has never seen.
            let bare = |faults: Vec<_>| faults.into_iter().map(Fault::without_pointer).collect();
            file.add(zone.line, check(zone, source, options, intake).map_err(bare));
        }
        file
    }

    fn add(&mut self, line: Line, checked: Result<Vec<Resource>, Vec<Fault>>) {
        match checked {
            Ok(resources) => self.resources.extend(resources.into_iter().map(|one| (line, one))),
            Err(faults) => faults.into_iter().for_each(|fault| self.report.errors.push(fault)),
        }
    }
}

fn check(
    node: &Node,
    source: &Source,
    options: &Options,
    intake: ValidationContext<'_>,
) -> Result<Vec<Resource>, Vec<Fault>> {
    if node.entries().is_none() {
        let message = "expected a resource: a mapping with kind, name and spec";
        return Err(vec![Fault::new(node.line, message)]);
    }
    let mut data = node.to_json();
    let kind = data["kind"].as_str().and_then(|kind| kind.parse().ok());
    if kind == Some(Kind::Module) {
        module::complete(&mut data, node, source.path());
    }
    let lacks_account = kind.is_some_and(Kind::has_account)
        && data["account"].is_null()
        && data["accounts"].is_null();
    if let Some(account) = options.account.as_ref().filter(|_| lacks_account) {
        data["account"] = account.as_str().into();
    }
    parse_resources(&data, intake).map_err(|problems| {
        let faults = problems.into_iter().map(|problem| match problem.path.as_str() {
            "/account" if data["account"].is_null() => {
                Fault::new(node.line, "no account is named: pass --account NAME")
            }
            _ => Fault::from_problem(node, problem),
        });
        faults.collect()
    })
}
