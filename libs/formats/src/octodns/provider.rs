//! The YAML providers of an octoDNS configuration: where each has a zone's files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use tfleet_schemas::DnsName;

use super::Settings;
use crate::fields::{flag, scalar, scalar_or};
use crate::report::Issue;
use crate::tree::Node;

const YAML: &str = "octodns.provider.yaml.YamlProvider";
const SPLIT_YAML: &str = "octodns.provider.yaml.SplitYamlProvider";

pub(super) struct Provider {
    pub(super) settings: Settings,
    pub(super) may_lack_zones: bool,
    folder: PathBuf,
    /// What follows a zone's name in the name of its folder.
    split_extension: Option<String>,
    has_zone_files: bool,
    shared_file: Option<String>,
}

impl Provider {
    pub(super) fn read(name: &str, node: &Node, config: &Path) -> Result<Self, Issue> {
        let cannot = |at: &Node, why: String| {
            Issue::new(at.line, format!("tfleet cannot follow the provider {name}: {why}"))
        };
        let class = scalar(node, "class")?;
        if ![YAML, SPLIT_YAML].contains(&class) {
            return Err(cannot(node, format!("it is {class}, and only {YAML} can be a source")));
        }
        // octoDNS fills such a value in from the environment, or from a store of secrets.
        let mut entries = node.entries().into_iter().flatten();
        if let Some((key, value)) =
            entries.find(|(_, it)| it.scalar().is_some_and(|it| it.starts_with("env/")))
        {
            return Err(cannot(value, format!("its {key} comes from the environment")));
        }
        let optional = |key| {
            let text = scalar_or(node, key, "false")?;
            Ok::<_, Issue>(
                (!text.eq_ignore_ascii_case("false") && !text.is_empty()).then(|| text.to_owned()),
            )
        };
        let default_ttl = node.get("default_ttl").map(|ttl| {
            let seconds = ttl.scalar().and_then(|it| it.parse().ok());
            seconds.ok_or_else(|| Issue::new(ttl.line, "default_ttl must be a number of seconds"))
        });
        // octoDNS starts from the working folder.
        let directory = scalar(node, "directory")?;
        let folders = [PathBuf::from(directory), config.with_file_name(directory)];
        let folder = folders.into_iter().find(|it| it.is_dir());
        Ok(Self {
            settings: Settings {
                default_ttl: default_ttl.transpose()?,
                replaces: flag(node, "populate_should_replace")?,
                has_plain_semicolons: node.get("escaped_semicolons").is_some()
                    && !flag(node, "escaped_semicolons")?,
            },
            may_lack_zones: flag(node, "ignore_missing_zones")?,
            folder: folder
                .ok_or_else(|| cannot(node, format!("there is no folder {directory}")))?,
            split_extension: match class {
                SPLIT_YAML => Some(scalar_or(node, "extension", ".")?.to_owned()),
                _ => optional("split_extension")?,
            },
            has_zone_files: class == YAML && !flag(node, "disable_zonefile")?,
            shared_file: optional("shared_filename")?,
        })
    }

    /// Each with its final dot, as a pattern is matched against it.
    pub(super) fn zone_names(&self) -> Result<BTreeSet<String>, String> {
        let name = |path: PathBuf| {
            let name = path.file_name()?.to_str()?;
            let zone = match path.is_dir() {
                true => name.strip_suffix(self.split_extension.as_deref()?)?,
                false => name
                    .strip_suffix(".yaml")
                    .filter(|it| self.has_zone_files && it.contains('.'))?,
            };
            (!name.starts_with('.')).then(|| format!("{zone}."))
        };
        Ok(entries(&self.folder)?.into_iter().filter_map(name).collect())
    }

    /// In the order in which octoDNS reads them.
    pub(super) fn files(&self, zone: &DnsName) -> Result<Vec<PathBuf>, String> {
        let mut files = Vec::from_iter(self.shared_file.iter().map(|it| self.folder.join(it)));
        for name in BTreeSet::from([zone.to_string(), idna::domain_to_unicode(zone.as_str()).0]) {
            let whole = self.folder.join(format!("{name}.yaml"));
            files.extend(Some(whole).filter(|it| self.has_zone_files && it.is_file()));
            let split =
                self.split_extension.as_ref().map(|it| self.folder.join(format!("{name}{it}")));
            if let Some(folder) = split.filter(|it| it.is_dir()) {
                let is_yaml = |it: &PathBuf| it.extension().is_some_and(|it| it == "yaml");
                files.extend(entries(&folder)?.into_iter().filter(is_yaml));
            }
        }
        files.sort_by(|one, other| one.as_os_str().cmp(other.as_os_str()));
        Ok(files)
    }
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>, String> {
    let paths = folder.read_dir().and_then(|all| all.map(|it| Ok(it?.path())).collect());
    paths.map_err(|error| format!("{} cannot be read: {error}", folder.display()))
}
