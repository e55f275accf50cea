//! The `.hcl` files that Terragrunt's units share, and which of them a unit may read.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex_lite::Regex;

use super::code::{name_of, text_of};
use super::computed::{Computed, computed_inputs};
use super::secrets::pattern;

pub(super) const CONFIGURATION: &str = "terragrunt.hcl";
/// Folders that tools fill with copies.
const CACHES: [&str; 5] =
    [".git", ".terraform", ".terragrunt-cache", ".terragrunt-stack", "node_modules"];

/// The end of a file's name, after whatever is filled in.
static MENTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:%\w)?([\w.-]*\.hcl)"));
static READS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?m)(read_terragrunt_config\(|include\b[^{\n]*\{[^}]*?\bpath\s*=).*$")
});

pub(super) struct SharedFiles(Vec<SharedFile>);

struct SharedFile {
    path: PathBuf,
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
        let mut open = vec![top.to_owned()];
        while let Some(folder) = open.pop() {
            for path in entries(&folder).filter(|it| !CACHES.contains(&&*name_of(it))) {
                if path.is_dir() && !path.is_symlink() { open.push(path) } else { all.push(path) }
            }
        }
        let read = |path: &PathBuf| Some(SharedFile::new(path, is_unit(path), text_of(path).ok()?));
        Self(all.iter().filter(|it| is_hcl(it)).filter_map(read).collect())
    }

    /// `own` is the text of the unit's file. If it or a file that it names works a whole name out,
    /// every file counts.
    pub(super) fn for_unit(&self, folder: &Path, own: String) -> Configuration {
        let mut all = Configuration { computed: computed_inputs(&own), text: own };
        let mut rest = Vec::from_iter(&self.0);
        loop {
            let ends = mentions(&all.text);
            let is_read = |file: &mut &SharedFile| {
                let (name, parent) = (name_of(&file.path), file.path.parent().unwrap_or(folder));
                match file.is_unit && (folder == parent || !folder.starts_with(parent)) {
                    true => all.text.contains(&format!("{}/{name}", name_of(parent))),
                    false => {
                        ends.as_ref().is_none_or(|all| all.iter().any(|it| name.ends_with(it)))
                    }
                }
            };
            let read = Vec::from_iter(rest.extract_if(.., is_read));
            if read.is_empty() {
                return all;
            }
            for file in read {
                all.text.extend(["\n", &file.text]);
                all.computed.extend(file.computed.iter().cloned());
            }
        }
    }
}

impl SharedFile {
    fn new(path: &Path, is_unit: bool, text: String) -> Self {
        Self { path: path.to_owned(), is_unit, computed: computed_inputs(&text), text }
    }
}

/// The ends of the names of the files that `text` may read, unless that could be any.
fn mentions(text: &str) -> Option<Vec<String>> {
    const DEFAULT: &str = "find_in_parent_folders()";
    let is_plain = |line: &str| line.contains(".hcl") || line.contains(DEFAULT);
    let named = MENTION.captures_iter(text).map(|it| it[1].to_owned());
    let named = named.chain(text.contains(DEFAULT).then(|| CONFIGURATION.to_owned()));
    READS.find_iter(text).all(|it| is_plain(it.as_str())).then(|| named.collect())
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|it| it.path())
}

fn is_hcl(path: &Path) -> bool {
    name_of(path).ends_with(".hcl") && !name_of(path).ends_with(".lock.hcl")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unit_reads_the_files_that_it_names_and_all_if_it_works_a_name_out() {
        let files = [
            ("root.hcl", r#"ROOT read_terragrunt_config(find_in_parent_folders("env.hcl"))"#),
            ("env.hcl", "ENV"),
            ("prod-keys.hcl", "KEYS"),
            ("terragrunt.hcl", "PARENT"),
            ("db/terragrunt.hcl", "UNIT"),
        ];
        let file = |(path, text): (&str, &str)| {
            SharedFile::new(path.as_ref(), text == "UNIT", text.into())
        };
        let shared = SharedFiles(files.map(file).into());
        for (own, expected) in [
            ("inputs = { path = local.path }", ""),
            (r#"include "root" { path = find_in_parent_folders("root.hcl") }"#, "ROOT ENV"),
            ("include {\n  path = find_in_parent_folders()\n}", "PARENT"),
            (r#"read_terragrunt_config("${local.env}-keys.hcl")"#, "KEYS"),
            (r#"read_terragrunt_config(format("%s-keys.hcl", local.env))"#, "KEYS"),
            (r#"include "db" { path = "../db/terragrunt.hcl" }"#, "PARENT UNIT"),
            ("read_terragrunt_config(local.file)", "ROOT ENV KEYS PARENT"),
            ("include \"a\" {\n  path = get_env(\"FILE\")\n}", "ROOT ENV KEYS PARENT"),
        ] {
            let text = shared.for_unit("app".as_ref(), own.to_owned()).text;
            let read = ["ROOT", "ENV", "KEYS", "PARENT", "UNIT"]
                .into_iter()
                .filter(|it| text.contains(it));
            assert_eq!(Vec::from_iter(read).join(" "), expected, "{own}");
        }
    }
}
