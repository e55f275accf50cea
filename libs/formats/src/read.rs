//! Reads a set of files, and checks their resources one by one and together.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use tfleet_schemas::{
    ChangeRequest, ConflictIndex, Graph, Kind, MAX_FANNED_OUT_BYTES, Resource, ValidationContext,
    parse_resources, to_json,
};

use crate::line::Line;
use crate::options::Options;
use crate::report::{Diagnostic, InputErrors, Issue, Report};
use crate::source::{self, Source};
use crate::tree::Node;
use crate::{bind, listing, module, octodns, yaml};

/// Files can be checked or run together that are too many for one event.
const MAX_FILES_FANNED_OUT_BYTES: usize = 4 * MAX_FANNED_OUT_BYTES;

#[derive(Debug, Default)]
pub struct Input {
    pub resources: Vec<Resource>,
    /// Lines that are valid, but may not mean what their author intended.
    pub warnings: Vec<Diagnostic>,
}

/// Reads files, folders, and `-` for standard input. Returns all resources, or all errors.
pub fn read(
    paths: &[PathBuf],
    options: &Options,
    context: ValidationContext<'_>,
) -> Result<Input, InputErrors> {
    let mut errors = InputErrors::default();
    let sources = source::find(paths, &mut errors);
    let (mut files, mut fanned_out) = (Vec::new(), 0);
    for source in &sources {
        match source.text() {
            Ok(text) => files.push(File::read(source, &text, options, context, &mut fanned_out)),
            Err(cause) => errors.add(source, cause),
        }
    }
    let mut files: Vec<_> = without_included(files).collect();
    check_together(&mut files);
    check_for_cycles(&mut files);

    let mut input = Input::default();
    for File { source, resources, report } in files {
        input.resources.extend(resources.into_iter().map(|(_, resource)| resource));
        input.warnings.extend(report.diagnostics(source, &report.warnings));
        errors.0.extend(report.diagnostics(source, &report.errors));
    }
    if input.resources.is_empty() && errors.0.is_empty() {
        let paths: Vec<_> = paths.iter().map(|path| Source::at(path).to_string()).collect();
        errors.add(paths.join(", "), "no resources found");
    }
    if errors.0.is_empty() { Ok(input) } else { Err(errors) }
}

/// Reports each resource that duplicates or conflicts with an earlier one.
fn check_together(files: &mut [File<'_>]) {
    let (mut locations, mut claims) = (BTreeMap::new(), ConflictIndex::default());
    for File { source, resources, report } in files {
        for (line, resource) in &*resources {
            let id = resource.id();
            let admitted = match locations.insert(id.key(), report.location(&source, *line)) {
                Some(other) => Err(format!("duplicate resource: {id} is also declared at {other}")),
                None => claims.admit(resource),
            };
            report.check(admitted.map_err(|conflict| Issue::new(*line, conflict)));
        }
    }
}

fn check_for_cycles(files: &mut [File<'_>]) {
    let all = files
        .iter()
        .enumerate()
        .flat_map(|(index, file)| file.resources.iter().map(move |it| (index, it)));
    let dependents = all.filter(|(_, (_, resource))| !resource.controls().needs.is_empty());
    let (locations, requests): (Vec<_>, Vec<_>) =
        dependents.map(|(file, (line, it))| ((file, *line), ChangeRequest::from(it))).unzip();
    if let Some((index, path)) = Graph::new(requests.iter().enumerate()).cycle() {
        let (file, line) = locations[index];
        files[file].report.errors.push(Issue::new(line, path));
    }
}

/// Drops the files that another file includes. Two files that include each other are both kept, so
/// that the loop is reported.
fn without_included(files: Vec<File<'_>>) -> impl Iterator<Item = File<'_>> {
    let own = |file: &File| file.source.path().map(source::canonical).unwrap_or_default();
    let inclusions: BTreeSet<_> = files
        .iter()
        .flat_map(|file| {
            file.report.included.iter().map(move |path| (own(file), source::canonical(path)))
        })
        .collect();
    let mutual =
        |(outer, inner): &(PathBuf, PathBuf)| inclusions.contains(&(inner.clone(), outer.clone()));
    let included: BTreeSet<_> =
        inclusions.iter().filter(|pair| !mutual(pair)).map(|(_, inner)| inner.clone()).collect();
    files.into_iter().filter(move |file| !included.contains(&own(file)))
}

/// What one file declares.
struct File<'a> {
    source: &'a Source,
    resources: Vec<(Line, Resource)>,
    report: Report,
}

impl<'a> File<'a> {
    /// `fanned_out` counts the bytes that all files' resources take with a copy for each account.
    fn read(
        source: &'a Source,
        text: &str,
        options: &Options,
        context: ValidationContext<'_>,
        fanned_out: &mut usize,
    ) -> Self {
        let mut report = Report::default();
        let (mut own, mut converted) = (Vec::new(), Vec::new());
        if !source.is_yaml() && bind::recognises(text) {
            converted.extend(bind::convert(text, source, options, &mut report));
        } else {
            for document in yaml::parse(text, &mut report.errors) {
                if listing::recognises(&document) {
                    converted.extend(listing::convert(&document, source, options, &mut report));
                } else if octodns::recognises(&document) {
                    converted.extend(octodns::convert(&document, source, options, &mut report));
                } else {
                    own.extend_from_slice(document.one_or_many());
                }
            }
        }

        let mut file = Self { source, resources: Vec::new(), report };
        for node in &own {
            if *fanned_out > MAX_FILES_FANNED_OUT_BYTES {
                break;
            }
            let checked = check(node, source, options, context);
            let selected =
                checked.iter().flat_map(|all| all.iter().skip(1)).map(|it| to_json(it).len());
            *fanned_out += checked
                .iter()
                .flatten()
                .map(Resource::fanned_out_bytes)
                .chain(selected)
                .sum::<usize>();
            file.add(node.line, checked);
            if *fanned_out > MAX_FILES_FANNED_OUT_BYTES {
                let why = format!(
                    "with a copy for each account, the resources so far take over {MAX_FILES_FANNED_OUT_BYTES} bytes: give fewer at once"
                );
                file.report.errors.push(Issue::new(node.line, why));
            }
        }
        for zone in &converted {
            // A JSON Pointer would refer to the converted zone, which the user has never seen.
            let strip = |issues: Vec<_>| issues.into_iter().map(Issue::without_pointer).collect();
            file.add(zone.line, check(zone, source, options, context).map_err(strip));
        }
        file
    }

    fn add(&mut self, line: Line, checked: Result<Vec<Resource>, Vec<Issue>>) {
        match checked {
            Ok(resources) => self.resources.extend(resources.into_iter().map(|one| (line, one))),
            Err(issues) => issues.into_iter().for_each(|issue| self.report.errors.push(issue)),
        }
    }
}

fn check(
    node: &Node,
    source: &Source,
    options: &Options,
    context: ValidationContext<'_>,
) -> Result<Vec<Resource>, Vec<Issue>> {
    if node.entries().is_none() {
        let message = "expected a resource: a mapping with kind, name and spec";
        return Err(vec![Issue::new(node.line, message)]);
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
    parse_resources(&data, context).map_err(|problems| {
        let issues = problems.into_iter().map(|problem| match problem.path.as_str() {
            "/account" if data["account"].is_null() => {
                Issue::new(node.line, "no account is named: pass --account NAME")
            }
            _ => Issue::from_problem(node, problem),
        });
        issues.collect()
    })
}
