//! Lists the files of a folder, within the limits of a module.

use std::fs;
use std::path::{Path, PathBuf};

use tfleet_schemas::Digest;

use crate::Error;
use crate::error::IoContext;

/// Where terraform lists the modules that it has installed.
pub(crate) const MODULES_JSON: &str = ".terraform/modules/modules.json";
pub(crate) const DOWNLOADS: &str = ".terraform/modules";
const MAX_MIB: u64 = 256;
const MAX_FILES: usize = 50_000;

pub(super) fn digest(top: &Path, is_wanted: impl Fn(&Path) -> bool) -> Result<Digest, Error> {
    let mut digests = Vec::new();
    // Terraform writes its record of modules in no fixed order.
    for (path, kind) in
        list(top, |path| is_wanted(path) && !top.join(path).ends_with(MODULES_JSON))?
    {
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

pub(super) fn is_code(path: &Path) -> bool {
    let name = path.to_string_lossy();
    [".tf", ".tf.json", ".tofu", ".tofu.json"].iter().any(|exit| name.ends_with(exit))
}

pub(super) enum Entry {
    Folder,
    File,
    Link(PathBuf),
}

/// Everything under `top`, each folder before its contents. Links are not followed.
pub(super) fn list(
    top: &Path,
    is_wanted: impl Fn(&Path) -> bool,
) -> Result<Vec<(PathBuf, Entry)>, Error> {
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
