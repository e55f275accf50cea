//! Reads a set of files, and checks their resources one by one and together.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use tfleet_schemas::{ChangeRequest, ConflictIndex, Graph, Resource, ValidationContext};

use crate::file::{File, Reader};
use crate::options::Options;
use crate::report::{Diagnostic, InputErrors, Issue};
use crate::search::{self, Found};
use crate::source::{self, Source};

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
    let Found { sources, skipped } = search::find(paths, &mut errors);
    let config = options.octodns_config.as_deref().map(Source::at);
    let (mut reader, mut files) = (Reader::new(options, context), Vec::new());
    for source in &sources {
        match source.text() {
            Ok(text) => files.extend(reader.read(source, &text)),
            Err(cause) => errors.add(source, cause),
        }
    }
    files.extend(reader.joined_zone());
    if let Some(config) = &config {
        match config.text() {
            Ok(text) => files.extend(reader.read_octodns_config(config, &text)),
            Err(cause) => errors.add(config, cause),
        }
    }
    let mut skipped = warn_of_skipped(&skipped, &sources, &files);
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
        let paths = paths.iter().chain(&options.octodns_config);
        let paths: Vec<_> = paths.map(|path| Source::at(path).to_string()).collect();
        errors.add(paths.join(", "), "no resources found");
    }
    // With nothing read, they are the likely cause.
    if options.is_whole_set || input.resources.is_empty() {
        errors.0.append(&mut skipped);
    }
    input.warnings.append(&mut skipped);
    if errors.0.is_empty() { Ok(input) } else { Err(errors) }
}

/// Names each of the `skipped` files that has been neither given nor included.
fn warn_of_skipped(skipped: &[PathBuf], sources: &[Source], files: &[File<'_>]) -> Vec<Diagnostic> {
    const WHY: &str = "this zone file is skipped because of its name: rename it like example.org.zone, or give it on the command line";
    let included = files.iter().flat_map(|it| &it.report.included).map(PathBuf::as_path);
    let read = sources.iter().filter_map(Source::path).chain(included);
    let mut seen = BTreeSet::from_iter(read.filter(|_| !skipped.is_empty()).map(source::canonical));
    let unread = skipped.iter().filter(|it| seen.insert(source::canonical(it)));
    unread
        .map(|it| Diagnostic { location: it.display().to_string(), text: WHY.to_owned() })
        .collect()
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
