//! What a folder of terraform code says about itself.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use hcl::eval::{Context, Evaluate};
use hcl::{Attribute, Block, Body, Expression, Structure};
use serde_json::{Map, Value, json};

/// Far deeper than any real code. The parser recurses.
const MAX_NESTING: usize = 100;
/// Locals refer to each other.
const LOCAL_ROUNDS: usize = 5;

#[derive(Debug, Clone, Default)]
pub(super) struct Code(Vec<Block>);

/// The accounts that the AWS providers name.
#[derive(Debug, Default)]
pub(super) struct NamedAccounts {
    pub(super) own: Option<String>,
    pub(super) others: BTreeSet<String>,
    /// A provider names one in a way that takes a plan to work out.
    pub(super) is_unclear: bool,
    pub(super) has_profile: bool,
}

impl Code {
    pub(super) fn read(folder: &Path) -> Result<Self, String> {
        let mut code = Self::default();
        let mut files = Vec::from_iter(files_in(folder).into_iter().filter(|it| is_code(it)));
        files.sort_by_key(|it| name_of(it).contains("override."));
        for file in files {
            code.add(&name_of(&file), &text_of(&file)?)?;
        }
        Ok(code)
    }

    pub(super) fn add(&mut self, name: &str, text: &str) -> Result<(), String> {
        self.0.extend(parse(name, text)?.into_blocks());
        Ok(())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The names of the blocks of a type such as `variable`.
    pub(super) fn names(&self, kind: &str) -> BTreeSet<String> {
        self.labelled(kind).map(|(name, _)| name.to_owned()).collect()
    }

    pub(super) fn variables_with(&self, argument: &str) -> BTreeSet<String> {
        let has = |body: &Body| {
            attribute(body, argument)
                .is_some_and(|it| argument == "default" || *it != Expression::Bool(false))
        };
        self.labelled("variable")
            .filter(|(_, body)| has(body))
            .map(|(name, _)| name.to_owned())
            .collect()
    }

    /// The source of each module that it calls.
    pub(super) fn calls(&self) -> impl Iterator<Item = String> {
        self.labelled("module").filter_map(|(_, body)| plain(attribute(body, "source")?))
    }

    pub(super) fn required_version(&self) -> Option<String> {
        let all = Vec::from_iter(
            self.of("terraform").filter_map(|it| plain(attribute(&it.body, "required_version")?)),
        );
        Some(all.join(", ")).filter(|it| !it.is_empty())
    }

    /// Its type, and the settings that are known.
    pub(super) fn backend(&self, context: &Context) -> Option<(String, Map<String, Value>)> {
        let blocks = self.of("terraform").flat_map(|it| it.body.blocks());
        let block = blocks.filter(|it| ["backend", "cloud"].contains(&it.identifier())).last()?;
        let kind = block.labels.first().map_or(block.identifier(), |it| it.as_str());
        Some((kind.to_owned(), settings(&block.body, context)))
    }

    /// What expressions can refer to, as far as that is known without a plan.
    pub(super) fn context(&self, workspace: &str, given: &Map<String, Value>) -> Context<'static> {
        let mut context = Context::new();
        let defaults = self.labelled("variable").filter_map(|(name, body)| {
            Some((name.to_owned(), value(attribute(body, "default")?, &context)?))
        });
        let variables = Map::from_iter(defaults.chain(given.clone()));
        declare(&mut context, "var", &variables.into());
        declare(&mut context, "terraform", &json!({"workspace": workspace}));
        for _ in 0..LOCAL_ROUNDS {
            let locals = self.of("locals").flat_map(|it| settings(&it.body, &context)).collect();
            declare(&mut context, "local", &Value::Object(locals));
        }
        context
    }

    pub(super) fn accounts(&self, context: &Context) -> NamedAccounts {
        let mut named = NamedAccounts::default();
        for (_, body) in self.labelled("provider").filter(|(name, _)| *name == "aws") {
            let known = Value::Object(settings(body, context));
            let role = known["assume_role"]["role_arn"].as_str().and_then(account_of);
            let allowed = known["allowed_account_ids"].as_array().filter(|it| it.len() == 1);
            let id = role.or_else(|| {
                allowed.map(|it| it[0].as_str().map_or(it[0].to_string(), str::to_owned))
            });
            let has_role = body.blocks().any(|it| it.identifier() == "assume_role");
            named.is_unclear |=
                id.is_none() && (has_role || attribute(body, "allowed_account_ids").is_some());
            named.has_profile |= attribute(body, "profile").is_some()
                && known.get("profile").is_none_or(|it| !it.is_null() && it != "");
            match attribute(body, "alias") {
                Some(_) => named.others.extend(id),
                None => named.own = id.or(named.own),
            }
        }
        named
    }

    fn of(&self, kind: &str) -> impl Iterator<Item = &Block> {
        self.0.iter().filter(move |it| it.identifier() == kind)
    }

    fn labelled(&self, kind: &str) -> impl Iterator<Item = (&str, &Body)> {
        self.of(kind).filter_map(|it| Some((it.labels.first()?.as_str(), &it.body)))
    }
}

/// The values of a `.tfvars` file, or of a backend's settings.
pub(super) fn read_values(file: &Path) -> Result<Map<String, Value>, String> {
    values_in(&name_of(file), &text_of(file)?)
}

pub(super) fn values_in(name: &str, text: &str) -> Result<Map<String, Value>, String> {
    match name.ends_with(".json") {
        true => {
            serde_json::from_str(text).map_err(|it| format!("{name}:{}: it is not JSON", it.line()))
        }
        false => Ok(settings(&parse(name, text)?, &Context::new())),
    }
}

pub(super) fn account_of(arn: &str) -> Option<String> {
    arn.split(':').nth(4).filter(|it| it.len() == 12).map(str::to_owned)
}

pub(super) fn is_code(file: &Path) -> bool {
    [".tf", ".tf.json", ".tofu", ".tofu.json"].iter().any(|it| name_of(file).ends_with(it))
}

pub(super) fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Sorted, without the hidden ones.
pub(super) fn files_in(folder: &Path) -> BTreeSet<PathBuf> {
    entries(folder).filter(|it| !name_of(it).starts_with('.')).collect()
}

pub(super) fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path())
}

pub(super) fn text_of(file: &Path) -> Result<String, String> {
    crate::source::Source::at(file).text().map_err(|cause| format!("{}: {cause}", name_of(file)))
}

/// An error quotes no code, which may hold a secret.
fn parse(name: &str, text: &str) -> Result<Body, String> {
    if name.ends_with(".json") {
        let document: Value = serde_json::from_str(text)
            .map_err(|it| format!("{name}:{}: it is not JSON", it.line()))?;
        return Ok(from_json(&document, true));
    }
    if is_too_deep(text) {
        return Err(format!("{name} is nested over {MAX_NESTING} deep"));
    }
    hcl::parse(text).map_err(|error| match error {
        hcl::Error::Parse(error) => {
            format!("{name}:{}: {}", error.location().line(), error.message())
        }
        _ => format!("{name} cannot be read"),
    })
}

pub(super) fn is_too_deep(text: &str) -> bool {
    let mut depths = text.bytes().scan(0_usize, |depth, byte| {
        *depth = (*depth + usize::from(b"{[(".contains(&byte)))
            .saturating_sub(b"}])".contains(&byte).into());
        Some(*depth)
    });
    depths.any(|it| it > MAX_NESTING)
}

/// Terraform's JSON does not say which mappings are blocks, so this knows those that are read here.
fn from_json(object: &Value, is_top: bool) -> Body {
    let each = |it: &'_ Value| it.as_array().cloned().unwrap_or_else(|| vec![it.clone()]);
    let members = |it: &Value| BTreeMap::from_iter(it.as_object().cloned().unwrap_or_default());
    let mut body = Vec::<Structure>::new();
    for (key, value) in members(object) {
        let name = hcl::Identifier::sanitized(&key);
        let block = |labels: Vec<String>, inner: &Value| Block {
            identifier: name.clone(),
            labels: labels.into_iter().map(Into::into).collect(),
            body: from_json(inner, false),
        };
        match (key.as_str(), is_top) {
            ("terraform" | "locals", true) | ("assume_role" | "cloud", false) => {
                body.extend(each(&value).iter().map(|it| block(Vec::new(), it).into()))
            }
            ("variable" | "output" | "module" | "provider", true) | ("backend", false) => {
                for (label, all) in each(&value).iter().flat_map(members) {
                    body.extend(each(&all).iter().map(|it| block(vec![label.clone()], it).into()));
                }
            }
            _ => {
                let expression = match value {
                    Value::String(text) if text.contains("${") => {
                        hcl::expr::TemplateExpr::QuotedString(text).into()
                    }
                    value => hcl::to_expression(value).unwrap_or(Expression::Null),
                };
                body.push(Attribute::new(name.clone(), expression).into());
            }
        }
    }
    body.into_iter().collect()
}

fn attribute<'a>(body: &'a Body, name: &str) -> Option<&'a Expression> {
    body.attributes().find(|it| it.key() == name).map(Attribute::expr)
}

/// The attributes and inner blocks whose values are known.
fn settings(body: &Body, context: &Context) -> Map<String, Value> {
    let attributes =
        body.attributes().filter_map(|it| Some((it.key().to_owned(), value(it.expr(), context)?)));
    let blocks =
        body.blocks().map(|it| (it.identifier().to_owned(), settings(&it.body, context).into()));
    attributes.chain(blocks).collect()
}

fn value(expression: &Expression, context: &Context) -> Option<Value> {
    serde_json::to_value(expression.evaluate(context).ok()?).ok()
}

fn plain(expression: &Expression) -> Option<String> {
    value(expression, &Context::new())?.as_str().map(str::to_owned)
}

fn declare(context: &mut Context, name: &'static str, value: &Value) {
    context.declare_var(
        hcl::Identifier::unchecked(name),
        hcl::to_value(value).unwrap_or(hcl::Value::Null),
    );
}
