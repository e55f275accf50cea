//! A module's files, in a scratch folder or packed for the bucket.

mod moved;
mod outline;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::Deserialize;
use tempfile::TempDir;
use tfleet_schemas::Digest;

use self::moved::without_moved;
use self::outline::is_override;
pub(crate) use self::outline::{Call, Outline};
use crate::cli::REGISTRIES;
use crate::error::IoContext;
use crate::{DataDir, Error};

/// Where terraform lists the modules that it has installed.
pub(crate) const MODULES_JSON: &str = ".terraform/modules/modules.json";
pub(crate) const DOWNLOADS: &str = ".terraform/modules";
const MAX_MIB: u64 = 256;
const MAX_FILES: usize = 50_000;
/// Holds the whole source, since a module may call `../others`.
const FILES: &str = "files";
/// A link to the module's own folder.
const ROOT: &str = "root";
/// What running terraform by hand leaves in a module's folder.
const IGNORED: [&str; 4] =
    [".terraform", "terraform.tfstate", "terraform.tfstate.backup", "terraform.tfstate.d"];

/// A scratch copy of a module, which is deleted on drop. It holds no values of variables.
#[derive(Debug)]
pub struct Package {
    folder: TempDir,
}

/// An entry of `modules.json`.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Installed {
    #[serde(default)]
    source: String,
}

impl Package {
    pub fn empty(data: &DataDir) -> Result<Self, Error> {
        let package = Self { folder: data.working_folder()? };
        let create =
            || fs::create_dir(package.files()).and_then(|()| package.link_root(Path::new("")));
        create().at("write in", package.folder.path())?;
        Ok(package)
    }

    /// A copy of `from`, whose module is in its folder `inner`.
    pub(crate) fn copy(data: &DataDir, from: &Path, inner: &Path) -> Result<Self, Error> {
        tokio::task::block_in_place(|| Self::copy_blocking(data, from, inner))
    }

    fn copy_blocking(data: &DataDir, from: &Path, inner: &Path) -> Result<Self, Error> {
        let package = Self { folder: data.working_folder()? };
        let from = from.canonicalize().at("read", from)?;
        let is_wanted = |path: &Path| !IGNORED.iter().any(|name| path.ends_with(name));
        for (path, kind) in
            [(PathBuf::new(), Entry::Folder)].into_iter().chain(list(&from, is_wanted)?)
        {
            let (original, copy) = (from.join(&path), package.files().join(&path));
            match kind {
                Entry::Folder => fs::create_dir(&copy),
                Entry::File => fs::copy(&original, &copy).map(drop),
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
        tar::Archive::new(GzDecoder::new(packed))
            .unpack(folder.path())
            .doing("unpack the module")?;
        Ok(Self { folder })
    }

    pub fn pack(&self) -> Result<Bytes, Error> {
        let entries = list(self.folder.path(), |_| true)?;
        let pack = || {
            let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
            archive.follow_symlinks(false);
            for (path, _) in &entries {
                archive.append_path_with_name(self.folder.path().join(path), path)?;
            }
            archive.into_inner()?.finish()
        };
        Ok(pack().doing("pack the module")?.into())
    }

    /// A digest of the files' names and contents, which is equal for two fetches of one source.
    pub fn digest(&self) -> Result<Digest, Error> {
        digest(self.folder.path())
    }

    /// The digest of the modules that it calls from other sources, if there are any.
    pub fn digest_of_called(&self) -> Result<Option<Digest>, Error> {
        (!self.calls()?.is_empty()).then(|| digest(&self.root().join(DOWNLOADS))).transpose()
    }

    /// The source of each module that it calls and that is not a part of it.
    pub fn calls(&self) -> Result<Vec<String>, Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct ModulesJson {
            modules: Vec<Installed>,
        }
        let root = self.root();
        let Ok(listed) = fs::read(root.join(MODULES_JSON)) else { return Ok(Vec::new()) };
        let listed: ModulesJson = serde_json::from_slice(&listed)
            .map_err(std::io::Error::from)
            .doing("read modules.json")?;
        let others =
            listed.modules.iter().filter(|it| !it.source.is_empty() && !it.source.starts_with('.'));
        // Terraform writes its own registry's name in front of an address that has none.
        Ok(others.map(|it| without_registry(&it.source).to_owned()).collect())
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
            fs::read_link(called.folder.path().join(ROOT))
        };
        Ok(add().at("write in", &root)?.iter().skip(1).collect())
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
        for (path, _) in list(&self.files(), |_| true)?.iter().filter(|(path, _)| is_code(path)) {
            let file = self.files().join(path);
            if let Some(code) = fs::read_to_string(&file).ok().and_then(|it| without_moved(&it)) {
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

fn without_registry(source: &str) -> &str {
    REGISTRIES
        .iter()
        .find_map(|host| source.strip_prefix(host)?.strip_prefix('/'))
        .unwrap_or(source)
}

fn digest(top: &Path) -> Result<Digest, Error> {
    let mut digests = Vec::new();
    // Terraform writes its record of modules in no fixed order.
    for (path, kind) in list(top, |path| !top.join(path).ends_with(MODULES_JSON))? {
        let file = top.join(&path);
        let content = match kind {
            Entry::Folder => continue,
            Entry::File => fs::read(&file).at("read", &file)?,
            Entry::Link(target) => target.into_os_string().into_encoded_bytes(),
        };
        digests.push((path.display().to_string(), Digest::of_bytes(&content)));
    }
    Ok(Digest::of(&digests))
}

fn is_code(path: &Path) -> bool {
    let name = path.to_string_lossy();
    [".tf", ".tf.json", ".tofu", ".tofu.json"].iter().any(|exit| name.ends_with(exit))
}

enum Entry {
    Folder,
    File,
    Link(PathBuf),
}

/// Everything under `top`, each folder before its contents. Links are not followed.
fn list(top: &Path, is_wanted: impl Fn(&Path) -> bool) -> Result<Vec<(PathBuf, Entry)>, Error> {
    let (mut found, mut folders, mut bytes) = (Vec::new(), vec![PathBuf::new()], 0);
    while let Some(folder) = folders.pop() {
        let mut read = || {
            for entry in fs::read_dir(top.join(&folder))? {
                let entry = entry?;
                let (path, metadata) = (folder.join(entry.file_name()), entry.metadata()?);
                if !is_wanted(&path) || path.ends_with(".git") {
                    continue;
                }
                if metadata.is_symlink() {
                    found.push((path, Entry::Link(fs::read_link(entry.path())?)));
                } else if metadata.is_dir() {
                    folders.push(path.clone());
                    found.push((path, Entry::Folder));
                } else if metadata.is_file() {
                    bytes += metadata.len();
                    found.push((path, Entry::File));
                }
            }
            Ok(())
        };
        read().at("read", &top.join(&folder))?;
        if bytes > MAX_MIB << 20 || found.len() > MAX_FILES {
            let limit = format!("{MAX_MIB} MiB or {MAX_FILES} files");
            return Err(Error::Module(format!("the module has over {limit}")));
        }
    }
    found.sort_by(|(one, _), (other, _)| one.cmp(other));
    Ok(found)
}
