//! Finds the files that terraform can read for a module: its own, those of the folders that it
//! calls, and those that their code names. A monorepo's other files are no part of its version.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::files::is_code;
use super::outline::Outline;
use super::tokens::scan;

const MAX_FOLDERS: usize = 2000;
/// The starts of the names of files that are for people or for tests, in lower case.
const NOT_FOR_TERRAFORM: [&str; 7] =
    [".git", "changelog", "docs", "license", "notice", "readme", "test"];

/// Paths are absolute, with no links in them.
#[derive(Debug, Default)]
pub(crate) struct Reach {
    /// The module's folder, and each that is called by its path.
    pub(crate) folders: BTreeSet<PathBuf>,
    /// What the code names with `../`, and what the folders' links lead to.
    pub(crate) named: BTreeSet<PathBuf>,
    /// The folders in which the code names, with `../`, something that is not there yet.
    pub(crate) written_in: BTreeSet<PathBuf>,
    /// What the code surely uses as a file or a folder, and is not allowed.
    pub(crate) refused: BTreeSet<PathBuf>,
    /// The text of the folders' code.
    pub(super) code: String,
}

impl Reach {
    /// It reads only the folders that are `allowed`.
    pub(crate) fn of(root: &Path, is_opentofu: bool, allowed: impl Fn(&Path) -> bool) -> Self {
        let (mut reach, mut open) = (Self::default(), Vec::from_iter(root.canonicalize()));
        while let Some(folder) = open.pop().filter(|_| reach.folders.len() < MAX_FOLDERS) {
            if !reach.folders.insert(folder.clone()) || !allowed(&folder) {
                continue;
            }
            let sources =
                Outline::of(&folder, is_opentofu).calls.into_values().filter_map(|it| it.source);
            open.extend(
                sources
                    .filter(|it| it.starts_with('.'))
                    .flat_map(|it| folder.join(it).canonicalize()),
            );
            for file in fs::read_dir(&folder).into_iter().flatten().flatten().map(|it| it.path()) {
                let Some(real) = file.canonicalize().ok().filter(|it| allowed(it)) else {
                    continue;
                };
                if is_code(&file) && real.is_file() {
                    let code =
                        String::from_utf8_lossy(&fs::read(&real).unwrap_or_default()).into_owned();
                    reach.add_named(&code, [&folder, root], &allowed);
                    reach.code += &code;
                }
                reach.named.extend((real != file).then_some(real));
            }
        }
        reach.named = &reach.named - &reach.folders;
        reach
    }

    /// A path in the code starts at one of `bases`: its own folder, or the root module's.
    fn add_named(&mut self, code: &str, bases: [&Path; 2], allowed: impl Fn(&Path) -> bool) {
        let words = LazyCell::new(|| word_starts(code));
        for (at, path) in paths_upwards(code) {
            let paths = bases.map(|it| it.join(path));
            let found = paths.iter().flat_map(|it| it.canonicalize());
            let (open, refused): (Vec<_>, Vec<_>) = found.partition(|it| allowed(it));
            let usage = || Usage::of(&code[..at], &words);
            if !open.is_empty() {
                self.named.extend(open);
            } else if let Some(refused) = refused.into_iter().next() {
                // `abspath("${path.module}/..")` only gives a name.
                let is_above = || bases.iter().any(|it| it.starts_with(&refused));
                if usage() == Usage::Read || (usage() == Usage::Path && !is_above()) {
                    self.refused.insert(refused);
                }
            } else if usage() == Usage::Path {
                let nearest = paths[0].ancestors().find_map(|it| it.canonicalize().ok());
                self.written_in.extend(nearest.filter(|it| allowed(it)));
            }
        }
    }

    /// The nearest folder, from the module's own upwards, that has all that is reached.
    pub(super) fn top<'p>(&self, folder: &'p Path) -> &'p Path {
        let paths = || self.folders.iter().chain(&self.named).chain(&self.written_in);
        folder.ancestors().find(|top| paths().all(|it| it.starts_with(top))).unwrap_or(folder)
    }

    /// Whether a file or a folder is, has, or lies in something that is reached. A folder that is
    /// written in counts without its contents.
    pub(crate) fn touches(&self, path: &Path) -> bool {
        self.leads_to_any(path)
            || self.written_in.iter().any(|it| it.starts_with(path))
            || path.ancestors().any(|it| self.folders.contains(it) || self.named.contains(it))
    }

    /// The same, without a folder's documents, tests and examples, unless the code may use them.
    pub(crate) fn uses(&self, path: &Path) -> bool {
        if self.leads_to_any(path) || path.ancestors().any(|it| self.named.contains(it)) {
            return true;
        }
        let inside =
            path.ancestors().find(|it| it.parent().is_some_and(|it| self.folders.contains(it)));
        let Some((entry, name)) =
            inside.and_then(|it| Some((it, it.file_name()?.to_string_lossy())))
        else {
            return false;
        };
        let lower = name.to_lowercase();
        let is_aside = lower.ends_with(".md")
            || lower.contains(".tftest.")
            || NOT_FOR_TERRAFORM.iter().any(|it| lower.starts_with(it))
            || has_modules(entry);
        let is_named =
            ["\"", "/"].iter().any(|before| self.code.contains(&format!("{before}{name}")));
        // The resource's `variable_files` can be anywhere in the folder.
        let has_variables = |it: &Path| it.to_string_lossy().contains(".tfvars");
        let files = || fs::read_dir(path).into_iter().flatten().flatten();
        let is_for_variables = !has_modules(entry)
            && (has_variables(path) || files().any(|it| has_variables(&it.path())));
        is_for_variables
            || (is_code(entry) && entry.is_file())
            || !is_aside
            || (is_named && !self.leads_to_any(entry))
            || self.code.contains("fileset(")
    }

    fn leads_to_any(&self, path: &Path) -> bool {
        let leads = |all: &BTreeSet<PathBuf>| {
            all.range(path.to_owned()..).next().is_some_and(|it| it.starts_with(path))
        };
        leads(&self.folders) || leads(&self.named)
    }
}

/// Whether a folder, or one directly in it, is a module.
fn has_modules(folder: &Path) -> bool {
    let entries =
        |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path());
    entries(folder)
        .any(|it| is_code(&it) || (!it.is_symlink() && entries(&it).any(|it| is_code(&it))))
}

/// What the code does with a quoted text that has `../` in it.
#[derive(PartialEq)]
enum Usage {
    /// It may be anything, such as a key in S3 or a comment.
    Unknown,
    /// It starts with `${path.module}` or the like.
    Path,
    /// It is given to a function that reads files.
    Read,
}

impl Usage {
    /// `before` is the code up to the `../`.
    fn of(before: &str, words: &BTreeSet<usize>) -> Self {
        let base = ["path.module}/", "path.root}/", "path.cwd}/"]
            .into_iter()
            .find_map(|it| before.strip_suffix(it));
        let quote = base.map_or(Some(before), |it| it.strip_suffix("${"));
        let call = quote.and_then(|it| it.strip_suffix('"')?.trim_end().strip_suffix('('));
        let is_read = call.is_some_and(|call| {
            let name = words.range(..call.len()).next_back().map_or("", |at| &call[*at..]);
            name == "templatefile"
                || (name.starts_with("file") && name.chars().all(|c| c.is_ascii_alphanumeric()))
        });
        match base {
            _ if is_read => Self::Read,
            Some(base) if words.contains(&base.len()) => Self::Path,
            _ => Self::Unknown,
        }
    }
}

/// The offset of each word that is in an expression, and so in no comment.
fn word_starts(code: &str) -> BTreeSet<usize> {
    let mut starts = BTreeSet::new();
    scan(code, |at, _| _ = starts.insert(at));
    starts
}

/// The quoted paths that go up, such as `"${path.module}/../policies/${name}.json"`, as far as they
/// are fixed, each with its offset.
fn paths_upwards(code: &str) -> impl Iterator<Item = (usize, &str)> {
    let starts = code.match_indices("../").map(|(at, _)| at);
    starts.filter(|at| code[..*at].ends_with('"') || code[..*at].ends_with("}/")).filter_map(|at| {
        let end = code[at..].find(['"', '$', '%', '*', '\n'])?;
        let path = &code[at..at + end];
        if code[at + end..].starts_with('"') {
            Some((at, path))
        } else {
            path.rsplit_once('/').map(|it| (at, it.0))
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The reach of `allowed/app`, with only `allowed` allowed. `allowed/shared` and `private` exist.
    fn reach_of(code: &str) -> (Reach, PathBuf) {
        let scratch = tempfile::tempdir().unwrap();
        let top = scratch.path().canonicalize().unwrap();
        for file in ["allowed/app/main.tf", "allowed/shared/a.json", "private/a.json"] {
            fs::create_dir_all(top.join(file).parent().unwrap()).unwrap();
            fs::write(top.join(file), code).unwrap();
        }
        (Reach::of(&top.join("allowed/app"), true, |it| it.starts_with(top.join("allowed"))), top)
    }

    #[test]
    fn a_file_that_is_not_allowed_is_refused_and_text_that_looks_like_one_is_not() {
        for (code, is_refused) in [
            (r#"a = fileset("${path.module}/../../private", "*")"#, true),
            (r#"a = fileset("${path.module}/../..", "private/*")"#, true),
            (r#"a = fileexists( "../../private/a.json")"#, true),
            (r#"a = try(templatefile("../../private/${var.name}.json", {}), "")"#, true),
            (r#"source_dir = "${path.root}/../../private""#, true),
            (r#"a = file("${path.module}/../shared/a.json")"#, false),
            (r#"a = fileexists("../../private/absent.json")"#, false),
            (r#"a = basename(abspath("${path.module}/../.."))"#, false),
            (r#"key = "../../private/a.json""#, false),
            ("file = 1\n# a = file(\"${path.module}/../../private/a.json\")", false),
        ] {
            assert_eq!(!reach_of(code).0.refused.is_empty(), is_refused, "{code}");
        }
    }

    #[test]
    fn a_folder_beside_the_module_can_be_written_to_if_it_is_allowed() {
        let (reach, top) =
            reach_of(r#"a = ["${path.module}/../build/a.zip", "${path.module}/../../b"]"#);
        assert_eq!(Vec::from_iter(reach.written_in), [top.join("allowed")]);
    }

    #[test]
    fn a_folder_that_is_written_in_is_copied_without_its_contents() {
        let (reach, top) = reach_of(r#"a = "${path.module}/../shared/a.zip""#);
        let touches = |path: &str| reach.touches(&top.join(path));
        assert_eq!((touches("allowed/shared"), touches("allowed/shared/a.json")), (true, false));
    }

    #[test]
    fn a_version_is_the_module_what_it_calls_and_the_files_that_they_use() {
        let code = r#"
            module "net" { source = "../../modules/net" }
            locals { a = file("${path.module}/../../policies/${var.name}.json") }
        "#;
        let used = [
            "live/a/main.tf",
            "live/a/init.sh",
            "live/a/test/eu.tfvars",
            "live/a/test.tfvars",
            "modules/net/main.tf",
            "policies/p.json",
        ];
        let others = [
            "README.md",
            "live/a/README.md",
            "live/b/main.tf",
            "modules/net/examples/x/main.tf",
            "modules/dns/main.tf",
        ];
        let scratch = tempfile::tempdir().unwrap();
        let top = scratch.path().canonicalize().unwrap();
        for file in used.iter().chain(&others) {
            fs::create_dir_all(top.join(file).parent().unwrap()).unwrap();
            fs::write(top.join(file), if *file == used[0] { code } else { "" }).unwrap();
        }
        let reach = Reach::of(&top.join("live/a"), true, |_| true);
        assert_eq!(
            Vec::from_iter(used.into_iter().chain(others).filter(|it| reach.uses(&top.join(it)))),
            used
        );
    }
}
