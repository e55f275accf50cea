//! The `module` kind.

mod operation;
mod outputs;
mod paths;
mod source;
mod state;
mod upload;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::operation::StateOperation;
pub use self::outputs::{Output, Shape};
pub use self::paths::{FileName, StateAddress};
pub use self::source::Source;
pub use self::state::{StateCredentials, StateSpec, StateUrl, WorkspaceName};
pub use self::upload::Upload;
use super::header::{Header, MAX_REVISION, regional, selectable};
use super::names::{read_environment_name, read_identifier};
use super::reader::{Fields, Node, read_set};
use super::variable_templates::names_in_template;
use super::{is_default, storable};
use crate::problem::unknown;
use crate::{AccountName, Controls, Digest, Label, Region, to_json};

/// Larger code belongs in a source.
const MAX_SPEC_BYTES: usize = 1 << 20;
const MAX_ENTRIES: usize = 1000;
const MAX_SOURCE_BYTES: usize = 2000;
/// Linux limits an environment variable to 128 KiB.
const MAX_ENVIRONMENT_BYTES: usize = 100_000;

/// One named instance of a terraform module, which runs as the root module of its own stack.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(transform = selectable, transform = regional)]
pub struct Module {
    pub name: Label,
    pub account: AccountName,
    /// Makes it the module's copy for this region, in a stack of its own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub region: Option<Region>,
    /// Orders the versions of this resource.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(max = MAX_REVISION))]
    pub revision: Option<u64>,
    #[serde(flatten)]
    pub controls: Controls,
    pub spec: ModuleSpec,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ModuleSpec {
    #[serde(skip_serializing_if = "is_default")]
    pub source: Option<Source>,
    /// In place of `source`: the files of a folder of the sender's checkout.
    #[serde(skip_serializing_if = "is_default")]
    pub upload: Option<Upload>,
    /// For a source in a registry: a version, or a constraint.
    #[serde(skip_serializing_if = "is_default")]
    pub version: Option<String>,
    /// Files that are added to the source's, or used without a source. A file whose name ends in
    /// `.json` may be given as a mapping.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "BTreeMap<String, Value>")]
    pub files: BTreeMap<FileName, String>,
    /// The digest of a package kept from an earlier apply. It is used instead of fetching the
    /// source.
    #[serde(skip_serializing_if = "is_default")]
    pub package: Option<Digest>,
    /// Picks one of the configured binaries, as in `1.11`, `terraform 1.15` or `>= 1.5`.
    #[serde(skip_serializing_if = "is_default")]
    pub terraform_version: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub variables: BTreeMap<String, Value>,
    /// Variables whose texts have `${name}`, `${name[0]}` or `${name.key}` in them, for a value from
    /// `variables_from`. Such a value is no variable itself.
    #[serde(skip_serializing_if = "is_default")]
    pub variable_templates: BTreeMap<String, Value>,
    /// Later files override earlier ones, and `variables` overrides them all.
    #[serde(skip_serializing_if = "is_default")]
    pub variable_files: Vec<FileName>,
    #[serde(skip_serializing_if = "is_default")]
    pub environment: BTreeMap<String, String>,
    /// If any are listed, the module must have these outputs, and no others are published.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "outputs::OutputsSchema")]
    pub outputs: BTreeMap<String, Output>,
    #[serde(skip_serializing_if = "is_default")]
    pub moves: Vec<Move>,
    /// The configured steps that follow each apply, in order.
    #[serde(skip_serializing_if = "is_default")]
    pub after_apply: Vec<Label>,
    /// The accounts besides its own in which its providers may assume a role.
    #[serde(skip_serializing_if = "is_default")]
    pub other_accounts: Vec<AccountName>,
    #[serde(skip_serializing_if = "is_default")]
    pub state: Option<StateSpec>,
    #[serde(skip_serializing_if = "is_default")]
    pub workspace: Option<WorkspaceName>,
    /// Pass the variables as `TF_VAR_…`, as Terragrunt does: the module's own variable files
    /// override them, and it need not declare them.
    #[serde(skip_serializing_if = "is_default")]
    pub variables_as_environment: bool,
    /// Makes this one change to the applied version's state, in place of applying the version.
    #[serde(skip_serializing_if = "is_default")]
    pub operation: Option<StateOperation>,
}

/// Gives an object in the state a new address, if it is still at the old one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Move {
    pub from: StateAddress,
    pub to: StateAddress,
}

impl Module {
    pub(super) fn read(header: Header, fields: &Fields) -> Option<Self> {
        let name = header.name.and_then(|name| name.parse());
        let node = fields.required("spec")?;
        let (spec, needs) = (ModuleSpec::read(&node)?, &header.controls.needs);
        let variables = needs.variables_from.keys().filter(|it| spec.variables.contains_key(*it));
        let environment = needs.environment_from.keys();
        for name in variables.chain(environment.filter(|it| spec.environment.contains_key(*it))) {
            node.report(format!("{name} is set twice: it has a value, and is also in variables_from or environment_from"));
        }
        if node.is_input() {
            let taken = Vec::from_iter(needs.variables_from.keys().map(String::as_str));
            spec.check_templates(&node.member("variable_templates"), &taken);
        }
        let Header { account, revision, controls, .. } = header;
        Some(Self {
            name: name?,
            account: account?,
            region: fields.parse("region"),
            revision,
            controls,
            spec,
        })
    }
}

impl ModuleSpec {
    const FIELDS: [&str; 18] = [
        "source",
        "upload",
        "version",
        "files",
        "package",
        "terraform_version",
        "variables",
        "variable_templates",
        "variable_files",
        "environment",
        "outputs",
        "moves",
        "after_apply",
        "other_accounts",
        "state",
        "workspace",
        "variables_as_environment",
        "operation",
    ];

    fn read(node: &Node) -> Option<Self> {
        let fields = node.fields(&Self::FIELDS)?;
        if node.is_input() && spec_bytes(node.value()) > MAX_SPEC_BYTES {
            return node.refuse(format!("the spec has over {MAX_SPEC_BYTES} bytes: use a source"));
        }
        let line = |name| fields.optional(name)?.checked_text(read_version);
        let spec = Self {
            source: fields.optional("source").and_then(|it| read_source(&it)),
            upload: fields.optional("upload").and_then(|it| Upload::read(&it)),
            version: line("version").or_else(|| {
                let source = fields.optional("source")?.value().as_str()?;
                read_version(source::version_in(source)?).ok()
            }),
            files: fields.optional("files").and_then(|it| read_files(&it)).unwrap_or_default(),
            package: fields.parse("package"),
            terraform_version: line("terraform_version"),
            variables: read_map(&fields, "variables", read_identifier, read_variable),
            variable_templates: read_map(
                &fields,
                "variable_templates",
                read_identifier,
                read_variable,
            ),
            variable_files: fields.sequence("variable_files", "files", MAX_ENTRIES),
            environment: read_environment(&fields),
            outputs: fields
                .optional("outputs")
                .and_then(|it| outputs::read(&it))
                .unwrap_or_default(),
            moves: read_set(&fields.list("moves", "moves", MAX_ENTRIES), Move::read, |it| {
                it.from.clone()
            }),
            after_apply: fields.sequence("after_apply", "steps", MAX_ENTRIES),
            other_accounts: read_set(
                &fields.list("other_accounts", "accounts", MAX_ENTRIES),
                Node::account,
                Clone::clone,
            ),
            state: fields.optional("state").and_then(|it| StateSpec::read(&it)),
            workspace: fields
                .parse("workspace")
                .filter(|it: &WorkspaceName| it.as_str() != "default"),
            variables_as_environment: fields.flag("variables_as_environment"),
            operation: fields.optional("operation").and_then(|it| StateOperation::read(&it)),
        };

        let has_code = |name: &FileName| {
            [".tf", ".tf.json", ".tofu", ".tofu.json"].iter().any(|it| name.as_str().ends_with(it))
        };
        let [has_source, has_upload] = ["source", "upload"].map(|it| fields.optional(it).is_some());
        if has_source && has_upload {
            node.report_at("upload", "give either source or upload");
        } else if !(has_source || has_upload || spec.files.keys().any(has_code)) {
            node.report("a module needs a source, or files with one such as main.tf");
        }
        if spec.version.is_some() && !spec.source.as_ref().is_some_and(Source::is_registry) {
            node.report_at("version", "only a source in a registry has a version; git has ?ref=");
        }
        for name in spec.files.keys() {
            let inside = format!("{name}/");
            if let Some(other) = spec.files.keys().find(|it| it.as_str().starts_with(&inside)) {
                node.report_at(
                    "files",
                    format!("{name} is a file, so it cannot be the folder of {other}"),
                );
            }
        }
        Some(spec)
    }

    /// `taken` are the names in `variables_from`.
    fn check_templates(&self, node: &Node, taken: &[&str]) {
        for (name, template) in &self.variable_templates {
            if self.variables.contains_key(name) || taken.contains(&name.as_str()) {
                node.report_at(
                    name,
                    format!("{name} is set twice: it is also in variables or variables_from"),
                );
            }
            let problem = names_in_template(template).map_or_else(Some, |used| {
                used.into_iter()
                    .find(|it| !taken.contains(it))
                    .map(|it| unknown("variable", it, taken))
            });
            problem.into_iter().for_each(|it| node.report_at(name, it));
        }
    }
}

impl Move {
    fn read(node: &Node) -> Option<Self> {
        let fields = node.fields(&["from", "to"])?;
        let [from, to] = ["from", "to"].map(|end| fields.required(end)?.parse());
        let (from, to) = from.zip(to)?;
        if from == to {
            node.report("from and to are the same");
        }
        Some(Self { from, to })
    }
}

pub(super) fn read_environment(fields: &Fields) -> BTreeMap<String, String> {
    let check = |text: &str| match text.len() <= MAX_ENVIRONMENT_BYTES && !text.contains('\0') {
        true => Ok(text.to_owned()),
        false => Err(format!("a value has at most {MAX_ENVIRONMENT_BYTES} bytes, and no NUL")),
    };
    read_map(fields, "environment", read_environment_name, |value| value.checked_text(check))
}

fn read_map<V>(
    fields: &Fields,
    name: &str,
    check_key: fn(&str) -> Result<String, String>,
    read_value: impl Fn(&Node) -> Option<V>,
) -> BTreeMap<String, V> {
    let entries = fields.optional(name).and_then(|it| it.named(name, MAX_ENTRIES, check_key));
    let entries = entries.into_iter().flatten();
    entries.filter_map(|(key, node)| Some((key, read_value(&node)?))).collect()
}

/// A file counts as its content, without JSON's escapes. `tfleet submit` sends a mapping as text,
/// and that must not take a file over the limit.
fn spec_bytes(spec: &Value) -> usize {
    let files = spec["files"].as_object().into_iter().flat_map(|files| files.values());
    let escapes = files.filter_map(Value::as_str).map(|text| to_json(text).len() - text.len());
    to_json(spec).len() - escapes.sum::<usize>()
}

fn read_source(node: &Node) -> Option<Source> {
    if node.text()?.trim().len() > MAX_SOURCE_BYTES {
        node.report(format!("the source has more than {MAX_SOURCE_BYTES} bytes"));
    }
    node.parse()
}

fn read_files(node: &Node) -> Option<BTreeMap<FileName, String>> {
    let mut files = BTreeMap::new();
    for (name, file) in node.entries_up_to("files", MAX_ENTRIES)? {
        let Some(name) = name.parse().map_or_else(|cause| file.refuse(cause), Some) else {
            continue;
        };
        let Some(content) = read_file(&name, &file) else { continue };
        if files.insert(name.clone(), content).is_some() {
            file.report(format!("duplicate: {name} is listed twice"));
        }
    }
    Some(files)
}

fn read_file(name: &FileName, content: &Node) -> Option<String> {
    match content.value() {
        Value::Object(_) if name.as_str().ends_with(".json") => Some(to_json(content.value())),
        // Terraform's JSON reader refuses a byte order mark.
        _ => Some(content.text()?.trim_start_matches('\u{feff}').to_owned()),
    }
}

fn read_variable(node: &Node) -> Option<Value> {
    storable::check_depth(node);
    Some(node.value().clone())
}

fn read_version(text: &str) -> Result<String, String> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || " .,+-<>=~!".contains(c);
    match text.trim() {
        version if (1..=100).contains(&version.len()) && version.chars().all(allowed) => {
            Ok(version.to_owned())
        }
        _ => Err(format!("{text:?} is not a version")),
    }
}
