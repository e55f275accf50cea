//! Gives each draft its name and its account, and writes it as a resource.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::{Value, json};
use tfleet_schemas::{AccountName, Accounts, Resource, ValidationContext, parse_resources};

use super::code::name_of;
use super::draft::Draft;
use crate::write::Document;

#[derive(Debug, Default)]
pub struct Converted {
    pub documents: Vec<Document>,
    pub rows: Vec<Row>,
    /// The lines of `tfleet.toml` that the modules need.
    pub configuration: String,
}

#[derive(Debug, Serialize)]
pub struct Row {
    pub folder: String,
    /// Absent if no module could be written.
    pub stack: Option<String>,
    /// What a person has to see to.
    pub needs: Vec<String>,
}

pub(super) struct Naming<'a> {
    pub(super) top: &'a Path,
    pub(super) accounts: Option<&'a Accounts>,
    /// `--account`.
    pub(super) default: Option<&'a AccountName>,
}

/// A module's account and name.
type Place = (String, String);

impl Naming<'_> {
    pub(super) fn convert(&self, mut drafts: Vec<Draft>) -> Converted {
        drafts.sort_by(|a, b| (&a.folder, &a.suffix).cmp(&(&b.folder, &b.suffix)));
        let mut taken = BTreeSet::new();
        let ids = BTreeSet::from_iter(drafts.iter().filter_map(|it| it.accounts.own.as_ref()));
        // With no configuration to say which id it has, `--account` can stand only for the one id.
        let only = self.default.filter(|_| self.accounts.is_none() && ids.len() == 1);
        let places = Vec::from_iter(drafts.iter().map(|it| self.place(it, only, &mut taken)));
        let placed = drafts
            .iter()
            .zip(&places)
            .filter_map(|(it, place)| Some((&it.folder, place.as_ref().ok()?)));
        let mut placed = BTreeMap::from_iter(placed);
        // Whatever depends on a unit that cannot be written cannot be written either.
        while let Some(draft) = drafts.iter().filter(|it| !it.dependencies.is_empty()).find(|it| {
            let write = |place| self.resource(it, place, &placed, &mut Vec::new());
            placed.get(&it.folder).is_some_and(|place| write(place).is_err())
        }) {
            placed.remove(&draft.folder);
        }

        let (mut converted, mut needed) = (Converted::default(), Needed::default());
        for (draft, place) in drafts.iter().zip(&places) {
            let (folder, mut needs) = (self.relative(&draft.folder), draft.needs.clone());
            let resource =
                place.clone().and_then(|place| self.resource(draft, &place, &placed, &mut needs));
            let stack = resource.as_ref().ok().and_then(|it| Some(it.id().stack()?.to_string()));
            match resource {
                Ok(resource) => {
                    needed.add(self, draft, &resource);
                    converted.documents.push(Document { resource, comments: needs.clone() });
                }
                Err(why) => needs = vec![why],
            }
            converted.rows.push(Row {
                folder: if folder.is_empty() { ".".to_owned() } else { folder },
                stack,
                needs,
            });
        }
        Converted { configuration: needed.to_toml(), ..converted }
    }

    fn place(
        &self,
        draft: &Draft,
        only: Option<&AccountName>,
        taken: &mut BTreeSet<Place>,
    ) -> Result<Place, String> {
        draft.refusal.clone().map_or(Ok(()), Err)?;
        let account = match (&draft.accounts.own, self.default) {
            (Some(id), _) => only.map_or_else(|| self.name_of_account(id), ToString::to_string),
            (None, Some(default)) => default.to_string(),
            (None, None) => return Err("its provider names no account: pass --account".to_owned()),
        };
        let path = Some(self.relative(&draft.folder))
            .filter(|it| !it.is_empty())
            .unwrap_or_else(|| name_of(self.top));
        let name =
            Vec::from_iter([&path].into_iter().chain(&draft.suffix).map(String::as_str)).join("-");
        let name = name
            .to_lowercase()
            .replace(|c: char| !(c.is_ascii_alphanumeric() || "._".contains(c)), "-");
        let names =
            (1..).map(|number| if number == 1 { name.clone() } else { format!("{name}-{number}") });
        Ok(names
            .map(|name| (account.clone(), name))
            .find(|it| taken.insert(it.clone()))
            .unwrap_or_default())
    }

    fn resource(
        &self,
        draft: &Draft,
        (account, name): &Place,
        placed: &BTreeMap<&PathBuf, &Place>,
        needs: &mut Vec<String>,
    ) -> Result<Resource, String> {
        let reference = |folder: &PathBuf| {
            let why = || format!("it depends on {}, which is not converted", self.relative(folder));
            let (own, name) = placed.get(folder).ok_or_else(why)?;
            Ok::<_, String>(
                json!({"module": name, "account": Some(own).filter(|it| *it != account)}),
            )
        };
        let mut spec = Value::Object(draft.spec.clone());
        for (variable, (folder, output)) in &draft.outputs {
            spec["variables_from"][variable] = reference(folder)?;
            spec["variables_from"][variable]["output"] = json!(output);
        }
        let only_before = draft
            .dependencies
            .iter()
            .filter(|it| draft.outputs.values().all(|(own, _)| own != *it));
        spec["depends_on"] = only_before.map(reference).collect::<Result<_, _>>()?;
        // Without a value the run stops, where a default could change a password.
        for variable in &draft.secrets {
            spec["variables_from"][variable] =
                json!({"vault": format!("secret/{account}/{name}"), "key": variable});
            needs.push(format!(
                "{variable} seems to be a secret: put it in Vault, or give it a value"
            ));
        }
        let others =
            draft.accounts.others.iter().filter(|it| draft.accounts.own.as_ref() != Some(it));
        spec["other_accounts"] =
            others.map(|it| self.name_of_account(it)).filter(|it| it != account).collect();
        match draft.backend_account.as_deref() {
            Some(id)
                if draft.accounts.own.as_deref() == Some(id)
                    || self.name_of_account(id) == *account =>
            {
                spec["state"]["credentials"] = "account".into()
            }
            Some(id) => needs.push(format!(
                "its backend assumes a role in {id}: let the workers' own role use the state"
            )),
            None => {}
        }
        needs.extend(draft.accounts.is_unclear.then(|| {
            "check its account: a provider names one that takes a plan to work out".to_owned()
        }));
        needs.extend(
            draft
                .accounts
                .has_profile
                .then(|| "take `profile` out of its provider: workers have no profiles".to_owned()),
        );

        let mut document =
            json!({"kind": "module", "name": name, "account": account, "spec": spec});
        document["protect"] = draft.is_protected.into();
        let read = parse_resources(&document, ValidationContext::default());
        read.map(|mut it| it.remove(0)).map_err(|problems| problems[0].to_string())
    }

    /// An account that the configuration lacks is named after its id.
    fn name_of_account(&self, id: &str) -> String {
        let known = self.accounts.into_iter().flatten().find(|(_, it)| it.id.as_str() == id);
        known.map_or_else(|| format!("{UNKNOWN}{id}"), |(name, _)| name.to_string())
    }

    fn relative(&self, folder: &Path) -> String {
        folder.strip_prefix(self.top).unwrap_or(folder).display().to_string()
    }
}

const UNKNOWN: &str = "aws-";

/// What the configuration has to allow.
#[derive(Default)]
struct Needed {
    sources: BTreeSet<String>,
    has_inline_files: bool,
    /// The prefixes of each account's states.
    states: BTreeMap<String, BTreeSet<String>>,
}

impl Needed {
    fn add(&mut self, naming: &Naming<'_>, draft: &Draft, resource: &Resource) {
        let Resource::Module(module) = resource else { return };
        for source in module
            .spec
            .source
            .iter()
            .map(|it| it.as_str())
            .chain(draft.calls.iter().map(String::as_str))
        {
            self.sources.extend(match source.split('?').next().unwrap_or(source) {
                folder if Path::new(folder).starts_with(naming.top) => {
                    Some(naming.top.display().to_string())
                }
                folder if folder.starts_with('/') => folder.split("//").next().map(str::to_owned),
                other => (!other.starts_with('.')).then(|| other.to_owned()),
            });
        }
        self.has_inline_files |= !module.spec.files.is_empty();
        module
            .spec
            .other_accounts
            .iter()
            .for_each(|it| _ = self.states.entry(it.to_string()).or_default());
        let url = resource.existing_state().and_then(|it| it.url.as_ref());
        self.states
            .entry(module.account.to_string())
            .or_default()
            .extend(url.map(ToString::to_string));
    }

    fn to_toml(&self) -> String {
        let list = |items: &BTreeSet<String>| {
            format!(
                "[\n{}]",
                String::from_iter(items.iter().map(|it| format!("  {},\n", json!(it))))
            )
        };
        let mut text = format!("[modules]\nallowed_sources = {}\n", list(&self.sources));
        text += if self.has_inline_files { "allow_inline = true\n" } else { "" };
        for (account, states) in &self.states {
            // Writing to a string cannot fail.
            let _ = writeln!(text, "\n[accounts.{}]", json!(account));
            if let Some(id) = account.strip_prefix(UNKNOWN).filter(|it| it.parse::<u64>().is_ok()) {
                let _ = writeln!(text, "id = \"{id}\"  # Add its region and its assume_role.");
            }
            let _ = writeln!(text, "allowed_states = {}", list(states));
        }
        text
    }
}
