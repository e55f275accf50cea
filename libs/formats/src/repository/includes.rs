//! The `.hcl` files that Terragrunt's units share, and which of them a unit may read.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex_lite::Regex;

use super::code::{entries, name_of, text_of};
use super::computed::{Computed, computed_inputs};
use super::secrets::pattern;

pub(super) const CONFIGURATION: &str = "terragrunt.hcl";
pub(super) const STACK: &str = "terragrunt.stack.hcl";
/// Folders that tools fill with copies.
const CACHES: [&str; 5] =
    [".git", ".terraform", ".terragrunt-cache", ".terragrunt-stack", "node_modules"];

/// The end of a file's name, after whatever is filled in.
static MENTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:%\w)?([\w.-]*\.hcl)"));
static FROM_ABOVE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"find_in_parent_folders\(\s*(?:\)|"([\w.-]+)")"#));
static READS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?m)(read_terragrunt_config\(|include\b[^{\n]*\{[^}]*?\bpath\s*=).*$")
});

pub(super) struct SharedFiles(Vec<SharedFile>);

struct SharedFile {
    folder: PathBuf,
    name: String,
    /// It is a unit's own, which another unit reads only by naming its folder, or from beneath it.
    is_unit: bool,
    text: String,
    computed: Computed,
}

/// A unit's own file, with all that it may read.
pub(super) struct Configuration {
    pub(super) text: String,
    pub(super) computed: Computed,
}

impl SharedFiles {
    /// Those of the whole repository that `folder` is in, and those above it.
    pub(super) fn around(folder: &Path, is_unit: impl Fn(&Path) -> bool) -> Self {
        let has_hcl = |it: &&Path| entries(it).any(|it| is_hcl(&it));
        let top = folder.ancestors().find(|it| it.join(".git").exists());
        let top = top.or_else(|| folder.ancestors().filter(has_hcl).last()).unwrap_or(folder);
        let mut all = Vec::from_iter(top.ancestors().skip(1).flat_map(entries));
        let is_cache = |it: &Path| CACHES.contains(&&*name_of(it)) && !folder.starts_with(it);
        let mut open = vec![top.to_owned()];
        while let Some(folder) = open.pop() {
            for path in entries(&folder).filter(|it| !is_cache(it)) {
                if path.is_dir() && !path.is_symlink() { open.push(path) } else { all.push(path) }
            }
        }
        let read = |path: &PathBuf| Some(SharedFile::new(path, is_unit(path), text_of(path).ok()?));
        Self(all.iter().filter(|it| is_hcl(it)).filter_map(read).collect())
    }

    /// The text of them all.
    pub(super) fn text(&self) -> String {
        Vec::from_iter(self.0.iter().map(|it| it.text.as_str())).join("\n")
    }

    /// `own` is the text of the file of the unit in `folder`.
    pub(super) fn for_unit(&self, folder: &Path, own: String) -> Configuration {
        let mut all = Configuration { computed: computed_inputs(&own), text: own };
        let mut folders = vec![folder];
        let mut rest =
            Vec::from_iter(self.0.iter().filter(|it| !(it.is_unit && it.folder == folder)));
        loop {
            let named = Named::in_text(&all.text);
            let read = Vec::from_iter(rest.extract_if(.., |it| named.includes(it, &folders)));
            if read.is_empty() {
                return all;
            }
            for file in read {
                all.text.extend(["\n", &file.text]);
                all.computed.extend(file.computed.iter().cloned());
                folders.push(&file.folder);
            }
        }
    }
}

impl SharedFile {
    fn new(path: &Path, is_unit: bool, text: String) -> Self {
        let (folder, name) = (path.parent().unwrap_or(path).to_owned(), name_of(path));
        Self { folder, name, is_unit, computed: computed_inputs(&text), text }
    }
}

/// The files that a text names.
struct Named {
    /// The names that it looks for in the folders above.
    above: BTreeSet<String>,
    /// The ends of other names. `None` if it works a whole name out, which could be any.
    ends: Option<Vec<String>>,
    /// The words of the lines that read a file. One may be a unit's folder.
    words: BTreeSet<String>,
}

impl Named {
    fn in_text(text: &str) -> Self {
        let above = FROM_ABOVE.captures_iter(text);
        let above = above.map(|it| it.get(1).map_or(CONFIGURATION, |it| it.as_str()).to_owned());
        let lines = Vec::from_iter(READS.find_iter(text).map(|it| it.as_str()));
        let is_plain = lines.iter().all(|it| it.contains(".hcl") || FROM_ABOVE.is_match(it));
        let others = FROM_ABOVE.replace_all(text, "");
        let ends = MENTION.captures_iter(&others).map(|it| it[1].to_owned());
        Self {
            // A stack gives its units their values unasked.
            above: above.chain([STACK.to_owned()]).collect(),
            ends: is_plain.then(|| ends.collect()),
            words: lines
                .iter()
                .flat_map(|it| it.split('/').skip(1).flat_map(|it| it.split('"').next()))
                .map(Into::into)
                .collect(),
        }
    }

    /// `folders` are those of the files that have the text.
    fn includes(&self, file: &SharedFile, folders: &[&Path]) -> bool {
        let is_above = folders.iter().any(|it| it.starts_with(&file.folder));
        let has_end = |all: &Vec<String>| all.iter().any(|it| file.name.ends_with(it));
        (is_above && self.above.contains(&file.name))
            || match file.is_unit && !is_above {
                true => self.words.contains(&name_of(&file.folder)),
                false => self.ends.as_ref().is_none_or(has_end),
            }
    }
}

fn is_hcl(path: &Path) -> bool {
    name_of(path).ends_with(".hcl") && !name_of(path).ends_with(".lock.hcl")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unit_reads_the_files_that_it_names_and_all_if_it_works_a_name_out() {
        let root = r#"ROOT read_terragrunt_config(find_in_parent_folders("env.hcl"))"#;
        let files = [
            ("/root.hcl", root),
            ("/dev/env.hcl", "DEV"),
            ("/prod/env.hcl", "PROD"),
            ("/common/prod-keys.hcl", "KEYS"),
            ("/terragrunt.hcl", "PARENT"),
            ("/dev/db/terragrunt.hcl", "UNIT"),
            ("/dev/terragrunt.stack.hcl", "STACK"),
        ];
        let file = |(path, text): (&str, &str)| {
            SharedFile::new(path.as_ref(), text == "UNIT", text.into())
        };
        let shared = SharedFiles(files.map(file).into());
        let any = "ROOT DEV PROD KEYS PARENT STACK";
        for (own, expected) in [
            ("inputs = { path = local.path }", "STACK"),
            (r#"include "db" { path = find_in_parent_folders("root.hcl") }"#, "ROOT DEV STACK"),
            ("include {\n  path = find_in_parent_folders()\n}", "PARENT STACK"),
            (r#"read_terragrunt_config("${local.env}-keys.hcl")"#, "KEYS STACK"),
            (r#"read_terragrunt_config(format("%s-keys.hcl", local.env))"#, "KEYS STACK"),
            (r#"include "a" { path = "../db/terragrunt.hcl" }"#, "PARENT UNIT STACK"),
            (r#"read_terragrunt_config("../db")"#, "ROOT DEV PROD KEYS PARENT UNIT STACK"),
            ("read_terragrunt_config(local.file)", any),
            ("include \"a\" {\n  path = get_env(\"FILE\")\n}", any),
        ] {
            let text = shared.for_unit("/dev/app".as_ref(), own.to_owned()).text;
            let names = files.iter().filter_map(|(_, it)| it.split(' ').next());
            let read = Vec::from_iter(names.filter(|it| text.contains(it)));
            assert_eq!(read.join(" "), expected, "{own}");
        }
    }
}
