//! Carries the files that a module's runs write from one run to the next, as a working folder would.
//!
//! Without them a `local_file` is made anew in every plan, and so is an archive that an apply builds.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tfleet_schemas::{Digest, to_json};

use super::files::{DOWNLOADS, MODULES_JSON, is_code};
use super::{Package, archive};
use crate::Error;
use crate::error::IoContext;

/// Each regular file's size and time, by its path in the package.
pub(crate) type Stamps = BTreeMap<PathBuf, (u64, SystemTime)>;

/// A package's files at two moments before its first plan.
#[derive(Debug, Default)]
pub(crate) struct Baseline {
    /// Without what earlier runs have written.
    fresh: Stamps,
    /// With that.
    restored: Stamps,
}

/// The first entry of the archive.
#[derive(Serialize, Deserialize)]
struct Header {
    package: Digest,
    /// The module's folder in that package.
    root: PathBuf,
}

impl Package {
    /// Adds what earlier runs have written. `id` is the package's digest. A file of the package gives
    /// way only to one that a run of this very package has written.
    pub(crate) fn restore_written(
        &self,
        id: &Digest,
        packed: Option<&[u8]>,
    ) -> Result<Baseline, Error> {
        let fresh = self.stamps()?;
        let Some(packed) = packed else { return Ok(Baseline { restored: fresh.clone(), fresh }) };
        let restore = || {
            let (top, own_root) = (self.files().canonicalize()?, self.inner()?);
            let mut archive = archive::reader(packed);
            let mut entries = archive.entries()?;
            let Header { package, root } =
                serde_json::from_slice(&archive::next_bytes(&mut entries)?)?;
            for entry in entries {
                let mut entry = entry?;
                let Some(path) = moved(&entry.path()?, &root, &own_root) else { continue };
                let file = top.join(&path);
                let is_free = file.symlink_metadata().is_err()
                    || (package == *id && fresh.contains_key(&path));
                if is_free && !is_read_by_terraform(&path, &fresh) && make_folder_for(&file, &top) {
                    let time = archive::time_of(&mut entry);
                    entry.unpack(&file)?;
                    archive::set_time(&file, time)?;
                }
            }
            io::Result::Ok(())
        };
        restore().doing("unpack the files that the last apply wrote")?;
        Ok(Baseline { fresh, restored: self.stamps()? })
    }

    /// What this run has written.
    pub(crate) fn written_since(&self, baseline: &Baseline) -> Result<Vec<PathBuf>, Error> {
        let all = self.stamps()?.into_iter();
        let written = all.filter(|(path, stamp)| baseline.restored.get(path) != Some(stamp));
        Ok(written.map(|(path, _)| path).collect())
    }

    /// Packs what this run and earlier ones have written, if there is any, and gives it a name.
    /// `states` are from before the apply and after it. A file that only the first names is an old
    /// build, and is left out.
    pub(crate) fn pack_written(
        &self,
        id: &Digest,
        baseline: &Baseline,
        states: [&[u8]; 2],
    ) -> Result<Option<(Digest, Bytes)>, Error> {
        let mut kept = self.stamps()?;
        kept.retain(|path, stamp| {
            baseline.fresh.get(path) != Some(stamp) && !is_read_by_terraform(path, &baseline.fresh)
        });
        if !kept.is_empty() {
            let [before, after] = states.map(file_names);
            kept.retain(|path, stamp| {
                let name = path.file_name().unwrap_or_default().as_encoded_bytes();
                baseline.restored.get(path) != Some(stamp)
                    || after.contains(name)
                    || !before.contains(name)
            });
        }
        if kept.is_empty() {
            return Ok(None);
        }
        let pack = || {
            let mut archive = archive::builder();
            let header = Header { package: id.clone(), root: self.inner()? };
            archive::add_bytes(&mut archive, "header", to_json(&header).as_bytes())?;
            for path in kept.keys() {
                archive::add_file(&mut archive, path, &self.files().join(path))?;
            }
            archive.into_inner()?.finish()
        };
        let packed = pack().doing("pack the files that the apply wrote")?;
        Ok(Some((Digest::of_bytes(&packed), packed.into())))
    }
}

/// Code and variables come only from the source, which is what people approve.
fn is_read_by_terraform(path: &Path, fresh: &Stamps) -> bool {
    let (text, folder) = (path.to_string_lossy(), path.parent().unwrap_or(path));
    let is_in_module = || {
        let inside = fresh.range(folder.to_owned()..).take_while(|(it, _)| it.starts_with(folder));
        inside.into_iter().any(|(it, _)| it.parent() == Some(folder) && is_code(it))
    };
    let is_in = |name: &str| path.iter().any(|it| it == name);
    (is_in(".terraform") && !text.contains(DOWNLOADS))
        || is_in("terraform.d")
        || [MODULES_JSON, ".terraform.lock.hcl", "errored.tfstate"]
            .iter()
            .any(|it| path.ends_with(it))
        || ((is_code(path) || text.trim_end_matches(".json").ends_with(".tfvars"))
            && is_in_module())
}

/// Where a path belongs now that the module's folder is `to`, if that is in the package.
fn moved(path: &Path, from: &Path, to: &Path) -> Option<PathBuf> {
    let mut folders = from.ancestors().zip(to.ancestors());
    let moved = folders.find_map(|(from, to)| Some(to.join(path.strip_prefix(from).ok()?)))?;
    moved.components().all(|it| matches!(it, Component::Normal(_))).then_some(moved)
}

/// Fails if a file is in the way, or a link that leads out of `top`.
fn make_folder_for(file: &Path, top: &Path) -> bool {
    let existing = file.ancestors().skip(1).find_map(|it| it.canonicalize().ok());
    existing.is_some_and(|it| it.starts_with(top))
        && file.parent().is_some_and(|it| fs::create_dir_all(it).is_ok())
}

/// Every piece of a state's text that could be a file's name.
fn file_names(state: &[u8]) -> BTreeSet<&[u8]> {
    state.split(|it| b"\"/\\ ".contains(it)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::DataDir;

    /// Runs of one stack.
    struct Runs {
        scratch: tempfile::TempDir,
        data: DataDir,
        packed: Option<Bytes>,
    }

    impl Runs {
        fn new() -> Self {
            let scratch = tempfile::tempdir().unwrap();
            Self { data: DataDir::open(scratch.path()).unwrap(), scratch, packed: None }
        }

        /// A package whose module is in `inner`, with the earlier runs' files.
        fn open(&self, inner: &str, source: &[(&str, &str)]) -> (Package, Digest, Baseline) {
            let folder = tempfile::tempdir_in(self.scratch.path()).unwrap();
            write(&folder.path().join(inner), &[&[("main.tf", "")], source].concat());
            let package = Package::copy(&self.data, folder.path(), Path::new(inner)).unwrap();
            let id = package.digest().unwrap();
            let baseline = package.restore_written(&id, self.packed.as_deref()).unwrap();
            (package, id, baseline)
        }

        fn apply(
            &mut self,
            (package, id, baseline): (Package, Digest, Baseline),
            written: &[(&str, &str)],
            states: [&str; 2],
        ) {
            write(&package.root(), written);
            let packed = package.pack_written(&id, &baseline, states.map(str::as_bytes));
            self.packed = packed.unwrap().map(|(_, packed)| packed);
        }
    }

    fn write(folder: &Path, files: &[(&str, &str)]) {
        for (name, content) in files {
            let file = folder.join(name);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, content).unwrap();
        }
    }

    fn read(package: &Package, name: &str) -> Option<String> {
        fs::read_to_string(package.root().join(name)).ok()
    }

    #[test]
    fn a_build_is_kept_until_the_state_stops_naming_it() {
        let mut runs = Runs::new();
        let (first, second) = (r#"{"file": "builds/1.zip"}"#, r#"{"file": "builds/2.zip"}"#);
        runs.apply(runs.open("", &[]), &[("builds/1.zip", "1"), ("lib/x.py", "x")], ["", first]);
        runs.apply(runs.open("", &[]), &[], [first, first]);
        assert_eq!(read(&runs.open("", &[]).0, "builds/1.zip").as_deref(), Some("1"));

        runs.apply(runs.open("", &[]), &[("builds/2.zip", "2")], [first, second]);
        let (package, ..) = runs.open("", &[]);
        let found = ["builds/1.zip", "builds/2.zip", "lib/x.py"].map(|it| read(&package, it));
        assert_eq!(found, [None, Some("2".into()), Some("x".into())]);
    }

    #[test]
    fn a_file_keeps_its_exact_time_in_a_package_and_among_the_written_ones() {
        let mut runs = Runs::new();
        let time = |package: &Package| package.stamps().unwrap()[Path::new("a.zip")].1;
        let run = runs.open("", &[]);
        write(&run.0.root(), &[("a.zip", "")]);
        let built = SystemTime::UNIX_EPOCH + std::time::Duration::new(1_700_000_000, 1234);
        archive::set_time(&run.0.root().join("a.zip"), Some(built)).unwrap();

        let copy = Package::copy(&runs.data, &run.0.files(), Path::new("")).unwrap();
        let unpacked = Package::unpack(&runs.data, &copy.pack().unwrap()).unwrap();
        runs.apply(run, &[], ["", ""]);
        assert_eq!([time(&unpacked), time(&runs.open("", &[]).0)], [built; 2]);
    }

    #[test]
    fn what_terraform_would_read_as_code_or_variables_is_not_kept() {
        let mut runs = Runs::new();
        let names = ["more.tf", "a.auto.tfvars", ".terraform/terraform.tfstate", "terraform.d/x"];
        runs.apply(runs.open("", &[]), &names.map(|it| (it, "")), ["", ""]);
        assert!(runs.packed.is_none());

        runs.apply(runs.open("", &[]), &[("out/backend.tf", "")], ["", ""]);
        assert!(runs.open("", &[]).0.has("out/backend.tf"));
        assert!(!runs.open("", &[("out/main.tf", "")]).0.has("out/backend.tf"));
    }

    #[test]
    fn a_new_source_s_own_file_wins_and_the_others_follow_the_module_s_folder() {
        let (mut runs, source) = (Runs::new(), [("list", "old")]);
        let written = [("list", "written"), ("a", "a"), ("../b", "b")];
        runs.apply(runs.open("app", &source), &written, ["", ""]);
        assert_eq!(read(&runs.open("app", &source).0, "list").as_deref(), Some("written"));

        let (deeper, ..) = runs.open("live/app", &[("list", "new")]);
        let found = ["list", "a", "../b"].map(|it| read(&deeper, it).unwrap());
        assert_eq!(found, ["new", "a", "b"]);
        let (alone, ..) = runs.open("", &[]);
        assert_eq!((alone.has("a"), alone.has("../b")), (true, false));
    }
}
