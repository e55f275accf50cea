//! A module's files, in a scratch folder or packed for the bucket.

pub(crate) mod archive;
mod called;
mod files;
mod moved;
mod outline;
mod reach;
mod tokens;
mod upload;
mod workspace;
mod written;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use tempfile::TempDir;
use tfleet_schemas::Digest;

pub(crate) use self::files::{DOWNLOADS, MODULES_JSON};
use self::files::{Entry, digest, is_code, list};
use self::moved::without_moved;
use self::outline::is_override;
pub(crate) use self::outline::{Call, Outline};
pub(crate) use self::reach::Reach;
pub use self::upload::read_upload;
use self::workspace::with_workspace;
pub(crate) use self::written::Baseline;
use self::written::Stamps;
use crate::error::IoContext;
use crate::{DataDir, Error};

/// Holds the whole source, since a module may call `../others`.
const FILES: &str = "files";
/// A link to the module's own folder.
const ROOT: &str = "root";
/// What running terraform by hand leaves in a module's folder.
const IGNORED: [&str; 5] = [
    ".terraform",
    ".terragrunt-cache",
    "terraform.tfstate",
    "terraform.tfstate.backup",
    "terraform.tfstate.d",
];

/// A scratch copy of a module, which is deleted on drop. It holds no values of variables.
#[derive(Debug)]
pub struct Package {
    folder: TempDir,
    /// Keeps other runs out of a folder that has a fixed name.
    _claim: Option<File>,
}

impl Package {
    pub fn empty(data: &DataDir) -> Result<Self, Error> {
        let package = Self { folder: data.working_folder()?, _claim: None };
        let create =
            || fs::create_dir(package.files()).and_then(|()| package.link_root(Path::new("")));
        create().at("write in", package.folder.path())?;
        Ok(package)
    }

    /// A copy of `from`, whose module is in its folder `inner`.
    pub(crate) fn copy(data: &DataDir, from: &Path, inner: &Path) -> Result<Self, Error> {
        tokio::task::block_in_place(|| Self::copy_part(data, from, inner, |_| true))
    }

    /// A copy of the module in `folder`, with what it reaches outside that.
    pub(crate) fn copy_reached(
        data: &DataDir,
        folder: &Path,
        reach: &Reach,
    ) -> Result<Self, Error> {
        let folder = folder.canonicalize().at("read", folder)?;
        let top = reach.top(&folder);
        let inner = folder.strip_prefix(top).unwrap_or(&folder);
        tokio::task::block_in_place(|| Self::copy_part(data, top, inner, |it| reach.touches(it)))
    }

    fn copy_part(
        data: &DataDir,
        from: &Path,
        inner: &Path,
        is_part: impl Fn(&Path) -> bool,
    ) -> Result<Self, Error> {
        let package = Self { folder: data.working_folder()?, _claim: None };
        let from = from.canonicalize().at("read", from)?;
        let is_wanted = |path: &Path| {
            !IGNORED.iter().any(|name| path.ends_with(name)) && is_part(&from.join(path))
        };
        for (path, kind) in
            [(PathBuf::new(), Entry::Folder)].into_iter().chain(list(&from, is_wanted)?)
        {
            let (original, copy) = (from.join(&path), package.files().join(&path));
            match kind {
                Entry::Folder => fs::create_dir(&copy),
                Entry::File => fs::copy(&original, &copy)
                    .and_then(|_| archive::set_time(&copy, original.metadata()?.modified().ok())),
                Entry::Link(target) => {
                    let is_inside = original.canonicalize().is_ok_and(|it| it.starts_with(&from));
                    if !is_inside || target.is_absolute() {
                        let path = path.display();
                        return Err(Error::Module(format!(
                            "the link {path} leads out of the source"
                        )));
                    }
                    symlink(target, &copy)
                }
            }
            .at("copy", &original)?;
        }
        if !package.files().join(inner).is_dir() {
            return Err(Error::Module(format!("the source has no folder {}", inner.display())));
        }
        package.link_root(inner).at("write in", package.folder.path())?;
        Ok(package)
    }

    pub fn unpack(data: &DataDir, packed: &[u8]) -> Result<Self, Error> {
        let folder = data.working_folder()?;
        archive::reader(packed)
            .entries()
            .and_then(|entries| archive::unpack(entries, folder.path()))
            .doing("unpack the module")?;
        Ok(Self { folder, _claim: None })
    }

    pub fn pack(&self) -> Result<Bytes, Error> {
        let entries = list(self.folder.path(), |_| true)?;
        let pack = || {
            let mut archive = archive::builder();
            for (path, kind) in &entries {
                let found = self.folder.path().join(path);
                match kind {
                    Entry::File => archive::add_file(&mut archive, path, &found)?,
                    _ => archive.append_path_with_name(found, path)?,
                }
            }
            archive.into_inner()?.finish()
        };
        Ok(pack().doing("pack the module")?.into())
    }

    /// A digest of the files' names and contents, which is equal for two fetches of one source.
    pub fn digest(&self) -> Result<Digest, Error> {
        digest(self.folder.path(), |_| true)
    }

    /// The same for only the files that terraform can read.
    pub fn digest_of_used(&self) -> Result<Digest, Error> {
        let top = self.folder.path().canonicalize().at("read", self.folder.path())?;
        let reach = Reach::of(&self.root(), true, |it| it.starts_with(&top));
        digest(&top, |path| path == Path::new(ROOT) || reach.uses(&top.join(path)))
    }

    /// Moves it to a folder that is the same in each run of `name`, so that `abspath` and `path.cwd`
    /// are too. It stays where it is while another run has that folder.
    pub(crate) fn settle(self, data: &DataDir, name: &Digest) -> Result<Self, Error> {
        let Some((folder, claim)) = data.fixed_folder(name)? else { return Ok(self) };
        for part in [FILES, ROOT] {
            fs::rename(self.folder.path().join(part), folder.path().join(part))
                .at("write in", folder.path())?;
        }
        Ok(Self { folder, _claim: Some(claim) })
    }

    /// The type of its own backend, or `cloud`, with the settings that are plain text.
    pub fn backend(&self) -> Option<(String, BTreeMap<String, String>)> {
        Outline::of(&self.root(), true).backend
    }

    /// Every regular file but the providers, with its size and its time.
    fn stamps(&self) -> Result<Stamps, Error> {
        let top = self.files();
        let is_wanted = |path: &Path| !path.ends_with(".terraform/providers");
        let files =
            list(&top, is_wanted)?.into_iter().filter(|(_, kind)| matches!(kind, Entry::File));
        let stamp = |(path, _): (PathBuf, _)| {
            let found = top.join(&path).symlink_metadata().ok()?;
            Some((path, (found.len(), found.modified().ok()?)))
        };
        Ok(files.filter_map(stamp).collect())
    }

    /// Fails unless the folder that `source` leads to, from the module's own, is in the package.
    pub(crate) fn require_inside(&self, folder: &Path, source: &str) -> Result<(), Error> {
        let files = self.files().canonicalize().at("read", folder)?;
        let is_inside =
            self.root().join(folder).canonicalize().is_ok_and(|it| it.starts_with(files));
        is_inside.then_some(()).ok_or_else(|| {
            Error::Module(format!(
                "the module calls {source}, which is outside its source: put // where the package ends"
            ))
        })
    }

    /// Copies another package to `place` in the module's folder. Gives its module's folder there.
    pub(crate) fn add_called(
        &self,
        data: &DataDir,
        called: &Self,
        place: &Path,
    ) -> Result<PathBuf, Error> {
        let (copy, root) = (Self::copy(data, &called.files(), Path::new(""))?, self.root());
        let add = || {
            fs::create_dir_all(root.join(DOWNLOADS))?;
            fs::rename(copy.files(), root.join(place))?;
            called.inner()
        };
        add().at("write in", &root)
    }

    /// Makes an empty file of overrides, under a name that terraform merges after all the others.
    pub(crate) fn create_last_override(&self) -> Result<File, Error> {
        let (root, names) = (self.root(), self.names(Path::new("")));
        let last = names.into_iter().filter(|name| is_override(name)).max().unwrap_or_default();
        File::create_new(root.join(last + "_tfleet_override.tf.json")).at("write in", &root)
    }

    /// `init` reads a module's tests, and would ask for the modules that they call.
    pub(crate) fn drop_tests(&self) {
        for folder in ["", "tests"].map(Path::new) {
            let is_test = |name: &String| name.contains(".tftest.") || name.contains(".tofutest.");
            for name in self.names(folder).into_iter().filter(is_test) {
                self.remove(folder.join(name));
            }
        }
    }

    fn names(&self, folder: &Path) -> Vec<String> {
        let entries = fs::read_dir(self.root().join(folder)).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
    }

    /// Puts a file in the module's folder, in place of any that has its name.
    pub fn write(&self, name: &str, content: &str) -> Result<(), Error> {
        let path = self.root().join(name);
        let write = || {
            fs::create_dir_all(path.parent().unwrap_or(&path))?;
            self.remove(name);
            fs::write(&path, content)?;
            let mode = if content.starts_with("#!") { 0o700 } else { 0o600 };
            fs::set_permissions(&path, fs::Permissions::from_mode(mode))
        };
        write().doing(format_args!("write the module's {name}"))
    }

    /// Takes out every `moved` block, those of the modules that it calls included.
    pub fn drop_moves(&self) -> Result<(), Error> {
        self.edit_code(|_, code| without_moved(code))
    }

    pub(crate) fn set_workspace(&self, name: &str) -> Result<(), Error> {
        self.edit_code(|path, code| {
            with_workspace(code, path.extension().is_some_and(|it| it == "json"), name)
        })
    }

    fn edit_code(&self, edit: impl Fn(&Path, &str) -> Option<String>) -> Result<(), Error> {
        for (path, _) in list(&self.files(), |_| true)?.iter().filter(|(path, _)| is_code(path)) {
            let file = self.files().join(path);
            if let Some(code) = fs::read_to_string(&file).ok().and_then(|it| edit(path, &it)) {
                // It may be read-only.
                fs::remove_file(&file).and_then(|()| fs::write(&file, code)).at("write", &file)?;
            }
        }
        Ok(())
    }

    fn remove(&self, name: impl AsRef<Path>) {
        // It need not exist.
        let _ = fs::remove_file(self.root().join(name));
    }

    pub fn has(&self, name: &str) -> bool {
        self.root().join(name).is_file()
    }

    pub(crate) fn root(&self) -> PathBuf {
        let link = self.folder.path().join(ROOT);
        link.canonicalize().unwrap_or(link)
    }

    /// The module's folder among the files.
    fn inner(&self) -> io::Result<PathBuf> {
        Ok(fs::read_link(self.folder.path().join(ROOT))?.iter().skip(1).collect())
    }

    pub(crate) fn files(&self) -> PathBuf {
        self.folder.path().join(FILES)
    }

    /// Every word of its code. The types among them are what a provider's schema must cover.
    pub(crate) fn words(&self) -> Result<BTreeSet<String>, Error> {
        let mut words = BTreeSet::new();
        for (path, _) in list(&self.files(), |_| true)?.iter().filter(|(path, _)| is_code(path)) {
            let mut code = Vec::new();
            // A folder can have such a name too.
            let _ =
                File::open(self.files().join(path)).and_then(|mut it| it.read_to_end(&mut code));
            let code = String::from_utf8_lossy(&code);
            let found = code.split(|c: char| !(c.is_ascii_alphanumeric() || c == '_'));
            words.extend(BTreeSet::from_iter(found).into_iter().map(str::to_owned));
        }
        Ok(words)
    }

    /// Given no `.tf` file, terraform would plan to delete everything.
    pub(crate) fn has_code(&self) -> bool {
        fs::read_dir(self.root()).into_iter().flatten().flatten().any(|it| is_code(&it.path()))
    }

    fn link_root(&self, inner: &Path) -> io::Result<()> {
        symlink(Path::new(FILES).join(inner), self.folder.path().join(ROOT))
    }
}
