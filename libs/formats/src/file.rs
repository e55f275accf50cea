//! Reads the resources of one file, or of the octoDNS files that make one zone.

use std::path::Path;

use tfleet_schemas::{
    DnsName, Kind, MAX_FANNED_OUT_BYTES, Resource, ValidationContext, parse_resources, to_json,
};

use crate::line::Line;
use crate::octodns::{ConfiguredZone, Records, Settings};
use crate::options::Options;
use crate::report::{Issue, Report};
use crate::source::{MAX_FILE_MIB, Source};
use crate::tree::Node;
use crate::{bind, file_name, listing, module, octodns, odd, yaml, zone};

/// Files can be checked or run together that are too many for one event.
const MAX_FILES_FANNED_OUT_BYTES: usize = 4 * MAX_FANNED_OUT_BYTES;

pub(crate) struct File<'a> {
    pub(crate) source: &'a Source,
    pub(crate) resources: Vec<(Line, Resource)>,
    pub(crate) report: Report,
}

pub(crate) struct Reader<'a> {
    options: &'a Options,
    context: ValidationContext<'a>,
    /// The bytes that all resources so far take, with a copy for each account.
    fanned_out: usize,
    /// The octoDNS files that `--zone` joins.
    joined: Option<JoinedZone<'a>>,
}

struct JoinedZone<'a> {
    file: File<'a>,
    records: Records,
    bytes: usize,
    /// The first zone that one of the files is named for.
    named: Option<DnsName>,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(options: &'a Options, context: ValidationContext<'a>) -> Self {
        Self { options, context, fanned_out: 0, joined: None }
    }

    /// `None` if the file is left for [`Self::joined_zone`].
    pub(crate) fn read(&mut self, source: &'a Source, text: &str) -> Option<File<'a>> {
        let (options, mut file) = (self.options, File::new(source));
        if !source.is_yaml() && bind::recognises(text) {
            let zone = bind::convert(text, source, options, &mut file.report);
            self.add_converted(&mut file, zone);
            return Some(file);
        }
        let documents = yaml::parse(text, 0, &mut file.report.errors);
        let is_octodns = |it: &Node| !listing::recognises(it) && octodns::recognises(it);
        if let (Some(_), Some(path), [only]) = (&options.zone, source.path(), &documents[..])
            && is_octodns(only)
        {
            let joined =
                self.joined.get_or_insert_with(|| JoinedZone::new(source, Records::default()));
            joined.add(path, text, Settings::with_ttl(options.default_ttl));
            let own = file_name::zone(path).filter(|it| !octodns::is_part(only, it));
            if let Some((own, first)) = own.map(|it| (it.clone(), joined.named.get_or_insert(it)))
                && own != *first
            {
                let why = format!(
                    "--zone would join the files of {first} and of {own}: give only one zone's"
                );
                joined.file.report.errors.push(Issue::new(Line::FIRST, why));
            }
            return None;
        }
        for document in &documents {
            if is_octodns(document) {
                let zone = self.convert_octodns(&mut file, document);
                self.add_converted(&mut file, zone);
            } else if listing::recognises(document) {
                let zone = listing::convert(document, source, options, &mut file.report);
                self.add_converted(&mut file, zone);
            } else {
                document.one_or_many().iter().for_each(|node| self.add(&mut file, node, |it| it));
            }
        }
        Some(file)
    }

    pub(crate) fn joined_zone(&mut self) -> Option<File<'a>> {
        let JoinedZone { mut file, records, .. } = self.joined.take()?;
        let name = file.report.check(zone::name(file.source, self.options, None));
        let zone = name.map(|name| {
            zone::ignoring(&name, records.convert(&name, &mut file.report), self.options.adopt)
        });
        self.add_converted(&mut file, zone);
        Some(file)
    }

    /// The configuration itself, for its errors, and then each of its zones.
    pub(crate) fn read_octodns_config(&mut self, source: &'a Source, text: &str) -> Vec<File<'a>> {
        let (mut config, path) = (File::new(source), source.path().unwrap_or(Path::new("")));
        let documents = yaml::parse(text, 0, &mut config.report.errors);
        let zones = documents.first().map(|it| octodns::zones(it, path, &mut config.report));
        let mut all = vec![config];
        for ConfiguredZone { name, line, files, targets } in zones.into_iter().flatten() {
            if self.fanned_out > MAX_FILES_FANNED_OUT_BYTES {
                break;
            }
            let mut zone = JoinedZone::new(source, Records::for_targets(targets));
            for (path, settings) in files {
                match Source::at(&path).text() {
                    Ok(text) => zone.add(&path, &text, settings),
                    Err(cause) => zone
                        .file
                        .report
                        .errors
                        .push(Issue::new(line, format!("{}: {cause}", path.display()))),
                }
            }
            let JoinedZone { mut file, records, .. } = zone;
            let zone =
                zone::ignoring(&name, records.convert(&name, &mut file.report), self.options.adopt);
            self.add_converted(&mut file, Some(Node { line, ..zone }));
            all.push(file);
        }
        all
    }

    fn convert_octodns(
        &self,
        File { source, report, .. }: &mut File,
        document: &Node,
    ) -> Option<Node> {
        let own_name = source.path().and_then(file_name::dotted);
        if self.options.zone.is_none() && own_name.is_some_and(|it| octodns::is_part(document, &it))
        {
            let why = "the file is a part of a split zone: pass --octodns-config, or its folder and --zone";
            return report.check(Err(Issue::new(Line::FIRST, why)));
        }
        let (name, mut records) =
            (report.check(zone::name(source, self.options, None))?, Records::default());
        records.add(document, Settings::with_ttl(self.options.default_ttl), report);
        Some(zone::ignoring(&name, records.convert(&name, report), self.options.adopt))
    }

    fn add_converted(&mut self, file: &mut File, zone: Option<Node>) {
        // A JSON Pointer would refer to the converted zone, which the user has never seen.
        zone.iter().for_each(|zone| self.add(file, zone, Issue::without_pointer));
    }

    fn add(&mut self, file: &mut File, node: &Node, reword: fn(Issue) -> Issue) {
        if self.fanned_out > MAX_FILES_FANNED_OUT_BYTES {
            return;
        }
        odd::warn(node, &mut file.report);
        match check(node, file.source, self.options, self.context) {
            Ok(resources) => {
                let copies = resources.iter().skip(1).map(|it| to_json(it).len());
                self.fanned_out +=
                    resources.iter().map(Resource::fanned_out_bytes).chain(copies).sum::<usize>();
                file.resources.extend(resources.into_iter().map(|it| (node.line, it)));
            }
            Err(issues) => issues.into_iter().for_each(|it| file.report.errors.push(reword(it))),
        }
        if self.fanned_out > MAX_FILES_FANNED_OUT_BYTES {
            let why = format!(
                "with a copy for each account, the resources so far take over {MAX_FILES_FANNED_OUT_BYTES} bytes: give fewer at once"
            );
            file.report.errors.push(Issue::new(node.line, why));
        }
    }
}

impl<'a> File<'a> {
    fn new(source: &'a Source) -> Self {
        Self { source, resources: Vec::new(), report: Report::default() }
    }
}

impl<'a> JoinedZone<'a> {
    fn new(source: &'a Source, records: Records) -> Self {
        Self { file: File::new(source), records, bytes: 0, named: None }
    }

    fn add(&mut self, path: &Path, text: &str, settings: Settings) {
        let report = &mut self.file.report;
        let file = report.include(path.to_owned());
        self.bytes += text.len();
        if self.bytes > MAX_FILE_MIB << 20 {
            let why = format!(
                "together, the zone's files are larger than the limit of {MAX_FILE_MIB} MiB"
            );
            return report.errors.push(Issue::new(Line::new(file, 1), why));
        }
        for document in yaml::parse(text, file, &mut report.errors) {
            self.records.add(&document, settings, report);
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
        module::complete(&mut data, node, source.path(), options.checkout.as_ref())
            .map_err(|why| vec![Issue::new(node.line, why)])?;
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
