//! Reads a JSON document, and records each problem with its JSON Pointer.
//!
//! Serde stops at the first problem, and a sender should learn of them all at once. So a method
//! that returns `None` has already recorded why, and the caller goes on to check what it still can.
//! One problem fails the whole read, so a partial value is never returned.
//!
//! New and stored documents go through the same code, and there are two sorts of problem:
//!
//! - **A broken input rule**: a size, a count, a conflict, a reserved name. The value can still be
//!   built. [`Node::report`], [`Node::checked_text`] and every `max` argument apply at intake only,
//!   so a release can tighten a rule, and what was stored before still reads.
//! - **A malformed document**: an unknown field, a wrong type, text that does not parse. No value
//!   can be built, so [`Node::refuse`] and [`Node::parse`] fail a stored document too. What they
//!   accept is the stored format: it can be widened, and never narrowed.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::fmt::Display;
use std::str::FromStr;

use serde_json::{Map, Value};
use strum::VariantNames;

use crate::problem::unknown;
use crate::{Account, AccountName, Accounts, Moment, Problem};

/// Redis stores an event in one step, and serves no other client meanwhile.
pub const MAX_FANNED_OUT_BYTES: usize = 32 << 20;
// These two limit the size of a rejection, which has to fit in a message.
const MAX_PROBLEMS: usize = 1000;
const MAX_MESSAGE_BYTES: usize = 600;
/// Suggesting an account compares the name with every account's.
const MAX_SUGGESTIONS: usize = 20;

/// What a new document is checked against, besides the rules that need no context.
#[derive(Debug, Clone, Copy, Default)]
pub struct ValidationContext<'a> {
    /// If `None`, any account name passes.
    pub accounts: Option<&'a Accounts>,
    /// If `None`, PGP keys are decoded but not checked.
    pub now: Option<Moment>,
}

/// Reads a new document, with every input rule.
pub(crate) fn read<T>(
    value: &Value,
    intake: ValidationContext<'_>,
    read: impl FnOnce(&Node) -> Option<T>,
) -> Result<T, Vec<Problem>> {
    Context { intake: Some(intake), ..Context::default() }.read(value, read)
}

/// Reads a document that was accepted earlier, with no input rule.
pub(crate) fn read_stored<T>(
    value: &Value,
    read: impl FnOnce(&Node) -> Option<T>,
) -> Result<T, Vec<Problem>> {
    Context::default().read(value, read)
}

#[derive(Default)]
struct Context<'a> {
    /// `None` for a stored document.
    intake: Option<ValidationContext<'a>>,
    problems: RefCell<Vec<Problem>>,
    /// The size of the copies that selecting accounts by label has made so far.
    copied: Cell<usize>,
    /// The paths at and under which problems are ignored.
    ignored: RefCell<BTreeSet<String>>,
}

impl Context<'_> {
    fn read<T>(
        self,
        value: &Value,
        read: impl FnOnce(&Node) -> Option<T>,
    ) -> Result<T, Vec<Problem>> {
        let result = read(&Node { value, path: String::new(), context: &self });
        let problems = self.problems.into_inner();
        result.filter(|_| problems.is_empty()).ok_or(problems)
    }

    fn is_ignored(&self, path: &str) -> bool {
        let (ignored, ends) = (self.ignored.borrow(), path.match_indices('/').map(|(end, _)| end));
        ends.chain([path.len()]).any(|end| ignored.contains(&path[..end]))
    }
}

/// Implements `Deserialize` with [`read_stored`].
macro_rules! deserialize_with_reader {
    ($name:ty, $read:expr) => {
        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let stored = serde_json::Value::deserialize(deserializer)?;
                let read = $crate::resource::reader::read_stored(&stored, $read);
                read.map_err(|problems| {
                    let problems: Vec<_> = problems.iter().map(ToString::to_string).collect();
                    serde::de::Error::custom(problems.join("; "))
                })
            }
        }
    };
}
pub(crate) use deserialize_with_reader;

/// A value and its path in the document.
#[derive(Clone)]
pub(crate) struct Node<'a> {
    value: &'a Value,
    path: String,
    context: &'a Context<'a>,
}

impl<'a> Node<'a> {
    pub(crate) fn value(&self) -> &'a Value {
        self.value
    }

    pub(crate) fn path(&self) -> &str {
        &self.path
    }

    /// Whether the document is new, so that input rules apply.
    pub(crate) fn is_input(&self) -> bool {
        self.context.intake.is_some()
    }

    /// Reports a broken input rule. It does nothing for a stored document.
    pub(crate) fn report(&self, message: impl Display) {
        if self.is_input() {
            self.record(message);
        }
    }

    fn record(&self, message: impl Display) {
        let mut problems = self.context.problems.borrow_mut();
        if self.context.is_ignored(&self.path) {
            return;
        }
        if problems.len() < MAX_PROBLEMS {
            let problem = Problem::new(shorten(self.path.clone()), shorten(message.to_string()));
            // A document is read once for each selected account, and parts of a template are read
            // twice.
            if !problems.contains(&problem) {
                problems.push(problem);
            }
        } else if problems.len() == MAX_PROBLEMS {
            problems.push(Problem::new("", format!("only {MAX_PROBLEMS} problems are listed")));
        }
    }

    pub(crate) fn report_at(&self, key: &str, message: impl Display) {
        self.child(key, &Value::Null).report(message);
    }

    /// `path` is from the document's root.
    pub(crate) fn report_in(&self, path: &str, message: impl Display) {
        Self { path: path.to_owned(), ..*self }.report(message);
    }

    /// Calls `read`, ignoring problems at and under `paths`, where the values are not known yet.
    pub(crate) fn ignoring<T>(&self, paths: &[String], read: impl FnOnce() -> T) -> T {
        self.context.ignored.replace(paths.iter().cloned().collect());
        let outcome = read();
        self.context.ignored.take();
        outcome
    }

    /// Another value at the same path.
    pub(crate) fn with<'b>(&self, value: &'b Value) -> Node<'b>
    where
        'a: 'b,
    {
        Node { value, path: self.path.clone(), context: self.context }
    }

    /// A field of a mapping, which is null if there is none.
    pub(crate) fn member(&self, key: &str) -> Self {
        self.child(key, &self.value[key])
    }

    /// Fails the read because no value can be built, for a stored document too.
    pub(crate) fn refuse<T>(&self, message: impl Display) -> Option<T> {
        self.record(message);
        None
    }

    pub(crate) fn expected<T>(&self, what: &str) -> Option<T> {
        let found = match self.value {
            Value::Null => "nothing".to_owned(),
            Value::Array(_) => "a list".to_owned(),
            Value::Object(_) => "a mapping".to_owned(),
            scalar => scalar.to_string(),
        };
        self.refuse(format!("expected {what}, found {found}"))
    }

    /// Whole numbers and booleans count as text, since they have only one spelling.
    pub(crate) fn text(&self) -> Option<String> {
        match self.value {
            Value::String(text) => Some(text.clone()),
            Value::Bool(flag) => Some(flag.to_string()),
            Value::Number(number) if !number.is_f64() => Some(number.to_string()),
            _ => self.expected("text"),
        }
    }

    pub(crate) fn parse<T: FromStr<Err: Display>>(&self) -> Option<T> {
        self.parse_with(str::parse)
    }

    pub(crate) fn parse_with<T, E: Display>(
        &self,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Option<T> {
        parse(&self.text()?).map_err(|cause| self.record(cause)).ok()
    }

    /// Text with an input rule. `check` returns the canonical form, which it must leave unchanged.
    pub(crate) fn checked_text<E: Display>(
        &self,
        check: impl FnOnce(&str) -> Result<String, E>,
    ) -> Option<String> {
        self.checked(self.text()?, check)
    }

    fn checked<E: Display>(
        &self,
        text: String,
        check: impl FnOnce(&str) -> Result<String, E>,
    ) -> Option<String> {
        match check(&text) {
            Ok(canonical) => Some(canonical),
            Err(cause) if self.is_input() => self.refuse(cause),
            Err(_) => Some(text),
        }
    }

    /// Accepts text too: the file reader passes YAML's `True` and `TRUE` on as text.
    pub(crate) fn boolean(&self) -> Option<bool> {
        let spelled = || self.value.as_str()?.to_ascii_lowercase().parse().ok();
        self.value.as_bool().or_else(spelled).or_else(|| self.expected("true or false"))
    }

    /// A number from 0 to `max`. It may be in quotes, but not with a leading zero, which YAML 1.1
    /// reads as octal.
    pub(crate) fn integer(&self, max: u64) -> Option<u64> {
        self.integer_as(max)
    }

    /// Like [`Self::integer`], for a narrower type.
    pub(crate) fn integer_as<T: TryFrom<u64>>(&self, max: u64) -> Option<T> {
        let quoted = || serde_json::from_str(self.value.as_str()?).ok();
        let number = self.value.as_u64().or_else(quoted);
        let number = number.filter(|number| *number <= max || !self.is_input());
        let number = number.and_then(|number| number.try_into().ok());
        number.or_else(|| self.expected(&format!("a whole number from 0 to {max}")))
    }

    /// The name of an account, which must be a configured one if the configuration is known.
    pub(crate) fn account(&self) -> Option<AccountName> {
        self.parse().inspect(|name| self.check_account(name))
    }

    pub(crate) fn check_account(&self, name: &AccountName) {
        if let Some(accounts) = self.accounts().filter(|known| !known.contains_key(name)) {
            let suggests = self.context.problems.borrow().len() < MAX_SUGGESTIONS;
            let known: Vec<_> =
                accounts.keys().take_while(|_| suggests).map(AccountName::as_str).collect();
            self.report(unknown("account", name.as_str(), &known));
        }
    }

    /// Whether this mapping has labels under `accounts`, in place of an `account`.
    pub(crate) fn selects(&self) -> bool {
        !self.value["accounts"].is_null()
    }

    /// Whether the read is past one of its limits, and so has failed already.
    pub(crate) fn has_given_up(&self) -> bool {
        self.context.copied.get() > MAX_FANNED_OUT_BYTES
            || self.context.problems.borrow().len() > MAX_PROBLEMS
    }

    /// Adds to the size of the copies that have been made of documents, and gives their total.
    pub(crate) fn count_copies(&self, bytes: usize) -> usize {
        self.context.copied.update(|total| total + bytes);
        self.context.copied.get()
    }

    pub(crate) fn configured(&self, account: &AccountName) -> Option<&'a Account> {
        self.accounts()?.get(account)
    }

    pub(crate) fn now(&self) -> Option<Moment> {
        self.context.intake?.now
    }

    pub(crate) fn accounts(&self) -> Option<&'a Accounts> {
        self.context.intake?.accounts
    }

    /// One of `known`, in any letter case and with `-` for `_`.
    pub(crate) fn word(&self, what: &str, known: &[&'static str]) -> Option<&'static str> {
        let word = self.text()?;
        let found = known.iter().find(|known| known.eq_ignore_ascii_case(&word.replace('-', "_")));
        found.copied().or_else(|| self.refuse(unknown(what, &word, known)))
    }

    /// One of an enum's variants, spelled as for [`Self::word`].
    pub(crate) fn choice<T: VariantNames + FromStr>(&self, what: &str) -> Option<T> {
        self.word(what, T::VARIANTS)?.parse().ok()
    }

    /// The items of a list of at most `max` of `what`.
    pub(crate) fn items(&self, what: &str, max: usize) -> Option<Vec<Self>> {
        let items =
            self.value.as_array().or_else(|| self.expected(&format!("a list of {what}")))?;
        if items.len() > max && self.is_input() {
            return self.refuse(format!("there are {} {what}; the limit is {max}", items.len()));
        }
        Some(items.iter().enumerate().map(|(i, item)| self.child(&i.to_string(), item)).collect())
    }

    /// The entries of a mapping whose keys are the user's own.
    pub(crate) fn entries(&self) -> Option<Vec<(&'a str, Self)>> {
        let entries = self.mapping()?.iter();
        Some(entries.map(|(key, value)| (key.as_str(), self.child(key, value))).collect())
    }

    /// Like [`Self::entries`], for at most `max` of `what`.
    pub(crate) fn entries_up_to(&self, what: &str, max: usize) -> Option<Vec<(&'a str, Self)>> {
        let entries = self.entries()?;
        if entries.len() > max && self.is_input() {
            return self.refuse(format!("there are {} {what}; the limit is {max}", entries.len()));
        }
        Some(entries)
    }

    /// Like [`Self::entries_up_to`], with an input rule for the keys.
    pub(crate) fn named(
        &self,
        what: &str,
        max: usize,
        check_key: fn(&str) -> Result<String, String>,
    ) -> Option<Vec<(String, Self)>> {
        let check = |(key, node): (&str, Self)| Some((node.checked(key.into(), check_key)?, node));
        Some(self.entries_up_to(what, max)?.into_iter().filter_map(check).collect())
    }

    /// A mapping with only `known` fields.
    pub(crate) fn fields(&self, known: &[&str]) -> Option<Fields<'a>> {
        let map = self.mapping()?;
        for (key, value) in map.iter().filter(|(key, _)| !known.contains(&key.as_str())) {
            self.child(key, value).record(unknown("field", key, known));
        }
        Some(Fields { node: self.clone(), map })
    }

    /// Like [`Self::fields`], for a mapping whose field names have already been checked.
    pub(crate) fn unchecked_fields(&self) -> Option<Fields<'a>> {
        Some(Fields { node: self.clone(), map: self.mapping()? })
    }

    fn mapping(&self) -> Option<&'a Map<String, Value>> {
        self.value.as_object().or_else(|| self.expected("a mapping"))
    }

    fn child(&self, key: &str, value: &'a Value) -> Self {
        Self { value, path: pointer(&self.path, key), context: self.context }
    }
}

pub(crate) fn pointer(parent: &str, key: &str) -> String {
    match key.contains(['~', '/']) {
        true => format!("{parent}/{}", key.replace('~', "~0").replace('/', "~1")),
        false => [parent, "/", key].concat(),
    }
}

/// The fields of a mapping. One that is null counts as absent.
pub(crate) struct Fields<'a> {
    node: Node<'a>,
    map: &'a Map<String, Value>,
}

impl<'a> Fields<'a> {
    pub(crate) fn optional(&self, key: &str) -> Option<Node<'a>> {
        self.map.get(key).filter(|value| !value.is_null()).map(|value| self.node.child(key, value))
    }

    /// An optional field of the mapping under `outer`.
    pub(crate) fn within(&self, outer: &str, key: &str) -> Option<Node<'a>> {
        Some(self.optional(outer)?.member(key)).filter(|node| !node.value.is_null())
    }

    pub(crate) fn required(&self, key: &str) -> Option<Node<'a>> {
        let absent = || self.node.child(key, &Value::Null).refuse(format!("{key:?} is missing"));
        self.optional(key).or_else(absent)
    }

    pub(crate) fn flag(&self, key: &str) -> bool {
        self.optional(key).and_then(|flag| flag.boolean()).unwrap_or(false)
    }

    pub(crate) fn parse<T: FromStr<Err: Display>>(&self, key: &str) -> Option<T> {
        self.optional(key)?.parse()
    }

    pub(crate) fn integer(&self, key: &str, max: u64) -> Option<u64> {
        self.optional(key)?.integer(max)
    }

    /// The one field that is present, of several that exclude each other.
    pub(crate) fn one_of(&self, keys: &[&'static str]) -> Option<(&'static str, Node<'a>)> {
        let mut given = keys.iter().filter_map(|key| Some((*key, self.optional(key)?)));
        match (given.next(), given.next()) {
            (Some(only), None) => Some(only),
            _ => self.node.refuse(format!("exactly one of these is needed: {}", keys.join(", "))),
        }
    }

    /// An optional list of parsed text whose order means nothing.
    pub(crate) fn set<T>(&self, key: &str, what: &str, max: usize) -> Vec<T>
    where
        T: FromStr<Err: Display> + Ord + Display + Clone,
    {
        read_set(&self.list(key, what, max), Node::parse, T::clone)
    }

    /// Like [`Self::set`], for a list whose order matters.
    pub(crate) fn sequence<T: FromStr<Err: Display>>(
        &self,
        key: &str,
        what: &str,
        max: usize,
    ) -> Vec<T> {
        self.list(key, what, max).iter().filter_map(Node::parse).collect()
    }

    /// The items of an optional list.
    pub(crate) fn list(&self, key: &str, what: &str, max: usize) -> Vec<Node<'a>> {
        self.optional(key).and_then(|list| list.items(what, max)).unwrap_or_default()
    }
}

/// Reads a list whose order means nothing: the result is sorted by `key`, which must not repeat.
pub(crate) fn read_set<'a, T, K: Ord + Display>(
    nodes: &[Node<'a>],
    mut read: impl FnMut(&Node<'a>) -> Option<T>,
    key: impl Fn(&T) -> K,
) -> Vec<T> {
    let (mut keys, mut items) = (BTreeSet::new(), Vec::new());
    for node in nodes {
        let Some(item) = read(node) else { continue };
        match keys.replace(key(&item)) {
            Some(key) if node.is_input() => {
                node.report(format!("duplicate: {key} is listed twice"))
            }
            _ => items.push(item),
        }
    }
    items.sort_by_cached_key(key);
    items
}

/// Shortens a long message in the middle, which is where it quotes the user's text.
fn shorten(mut message: String) -> String {
    if message.len() > MAX_MESSAGE_BYTES {
        let start = message.floor_char_boundary(MAX_MESSAGE_BYTES / 2);
        let end = message.ceil_char_boundary(message.len() - MAX_MESSAGE_BYTES / 2);
        message.replace_range(start..end, "…");
    }
    message
}
