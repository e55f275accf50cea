//! IAM policy documents.
//!
//! Their shape is checked here because an account's users share a stack: a policy that IAM refuses
//! would fail the run for all of them.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::problem::unknown;
use crate::resource::reader::{Fields, Node, read_set};

/// More items than fit within any of IAM's size quotas.
const MAX_ITEMS: usize = 1000;

const STATEMENT_FIELDS: [&str; 5] = ["Sid", "Effect", "Action", "NotAction", "Condition"];

/// What the statements of a policy are about, besides actions.
#[derive(Clone, Copy)]
pub(super) enum Subject {
    Resources,
    /// In a role's trust policy.
    Principals,
}

/// A policy in IAM's own language.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
pub struct PolicyDocument(#[schemars(with = "Map<String, Value>")] Value);

impl PolicyDocument {
    /// Compact JSON.
    pub fn to_json(&self) -> String {
        self.0.to_string()
    }

    /// Whether the policy has no statement, and so neither allows nor denies anything.
    pub fn is_empty(&self) -> bool {
        self.0["Statement"].as_array().is_some_and(Vec::is_empty)
    }

    /// The size as IAM's quotas count it.
    pub(super) fn size(&self) -> usize {
        self.to_json().chars().filter(|c| !c.is_whitespace()).count()
    }

    /// Reads a policy that stands by itself, and so cannot be left out for having no statement.
    pub(super) fn read_whole(node: &Node, subject: Subject, limit: usize) -> Option<Self> {
        let document = Self::read(node, subject)?;
        if document.is_empty() {
            node.report_at("Statement", "the policy needs at least one statement");
        } else if document.size() > limit {
            let size = document.size();
            node.report(format!("the policy has {size} characters; IAM's limit is {limit}"));
        }
        Some(document)
    }

    pub(super) fn read(node: &Node, subject: Subject) -> Option<Self> {
        if !node.is_input() {
            return Some(Self(node.value().clone()));
        }
        let fields = node.fields(&["Version", "Id", "Statement"])?;
        if let Some(version) = fields.optional("Version") {
            check_word(&version, "policy version", &["2012-10-17", "2008-10-17"]);
        }
        fields.optional("Id").iter().for_each(check_scalar);
        if let Some(statements) = fields.required("Statement") {
            let check = |statement: &Node| check_statement(statement, subject);
            read_set(&one_or_many(&statements, "statements"), check, String::clone);
        }
        let mut document = canonical(node);
        document.sort_all_objects();
        Some(Self(document))
    }
}

/// Gives the statement's `Sid`, which must be unique in the document.
fn check_statement(node: &Node, subject: Subject) -> Option<String> {
    let (key, not_key, check): (_, _, fn(&Node)) = match subject {
        Subject::Resources => ("Resource", "NotResource", check_resource),
        Subject::Principals => ("Principal", "NotPrincipal", check_principal),
    };
    let fields = node.fields(&[&STATEMENT_FIELDS[..], &[key, not_key]].concat())?;
    if let Some(effect) = fields.required("Effect") {
        check_word(&effect, "effect", &["Allow", "Deny"]);
    }
    for action in either(node, &fields, "Action", "NotAction") {
        check_text(&action, "\"*\" or an action such as s3:GetObject", |text| {
            text == "*" || text.split(':').map(str::is_empty).eq([false, false])
        });
    }
    either(node, &fields, key, not_key).iter().for_each(check);
    let operators = fields.optional("Condition").and_then(|condition| condition.entries());
    for (_, keys) in operators.unwrap_or_default() {
        for (_, values) in keys.entries().unwrap_or_default() {
            one_or_many(&values, "values").iter().for_each(check_scalar);
        }
    }
    let sid = fields.optional("Sid")?;
    check_text(&sid, "text of letters and digits", |text| {
        text.bytes().all(|byte| byte.is_ascii_alphanumeric())
    });
    sid.value().as_str().filter(|sid| !sid.is_empty()).map(|sid| format!("the Sid {sid}"))
}

fn check_resource(node: &Node) {
    check_text(node, "\"*\" or an ARN", |text| text == "*" || text.starts_with("arn:"));
}

fn check_principal(node: &Node) {
    if node.value() == "*" {
        return;
    }
    let known = ["AWS", "Federated", "Service"];
    let Some(fields) = node.fields(&known) else { return };
    if known.iter().all(|key| fields.optional(key).is_none()) {
        node.report("a principal needs one of AWS, Federated and Service");
    }
    for (key, names) in known.iter().filter_map(|key| Some((*key, fields.optional(key)?))) {
        for name in one_or_many(&names, "principals") {
            check_scalar(&name);
            // YAML drops the zeros that an account's id may start with.
            if key == "AWS" && name.value().as_u64().is_some_and(|it| it.to_string().len() != 12) {
                name.expected::<()>("an account's twelve digits, in quotes");
            }
        }
    }
}

/// The items of whichever of two exclusive fields the statement has.
fn either<'a>(statement: &Node, fields: &Fields<'a>, key: &str, not_key: &str) -> Vec<Node<'a>> {
    match (fields.optional(key), fields.optional(not_key)) {
        (Some(node), None) | (None, Some(node)) => {
            if node.value().as_array().is_some_and(Vec::is_empty) {
                node.report("the list cannot be empty");
            }
            one_or_many(&node, "items")
        }
        _ => {
            statement.report(format!("a statement needs exactly one of {key} and {not_key}"));
            Vec::new()
        }
    }
}

fn one_or_many<'a>(node: &Node<'a>, what: &str) -> Vec<Node<'a>> {
    match node.value() {
        Value::Array(_) => node.items(what, MAX_ITEMS).unwrap_or_default(),
        _ => vec![node.clone()],
    }
}

/// Refusing lists and mappings here limits the policy's depth, so that it can be read back.
fn check_scalar(node: &Node) {
    if node.value().is_array() || node.value().is_object() {
        node.expected::<()>("text");
    }
}

fn check_word(node: &Node, what: &str, known: &[&str]) {
    if let Some(word) = node.text().filter(|word| !known.contains(&word.as_str())) {
        node.report(unknown(what, &word, known));
    }
}

fn check_text(node: &Node, what: &str, valid: impl Fn(&str) -> bool) {
    if node.text().is_some_and(|text| !valid(&text)) {
        node.expected::<()>(what);
    }
}

/// Converts numbers and booleans to text, which IAM treats as the same. IAM refuses null, and
/// characters beyond Latin-1.
fn canonical(node: &Node) -> Value {
    let latin1 = |node: &Node, text: &str| {
        if let Some(odd) = text.chars().find(|c| *c > '\u{ff}') {
            node.report(format!("IAM does not allow {odd:?} in a policy"));
        }
        text.to_owned()
    };
    match node.value() {
        Value::Null => node.expected("a value").unwrap_or_default(),
        Value::Bool(_) | Value::Number(_) => node.value().to_string().into(),
        Value::String(text) => latin1(node, text).into(),
        Value::Array(_) => {
            node.items("items", usize::MAX).iter().flatten().map(canonical).collect()
        }
        Value::Object(_) => {
            let entries = node.entries().into_iter().flatten();
            entries.map(|(key, value)| (latin1(&value, key), canonical(&value))).collect()
        }
    }
}
