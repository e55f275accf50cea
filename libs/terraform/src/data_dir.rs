//! The folder for caches and working folders, which several processes may share.
//!
//! ```text
//! cache/<key>/     an installed provider and its schema
//! plugins/         providers that were downloaded for modules
//! schemas/<key>/   the schema of a provider that a module uses
//! work/<process>/  one process's working folders and sockets, locked while it lives
//! work/module-<stack>/  the files of a module that is being run
//! ```

use std::fs::{self, DirBuilder, File, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use tfleet_schemas::Digest;

use crate::Error;
use crate::error::IoContext;

/// A socket's whole path must fit in 104 bytes, and a provider's own name for one takes 30.
const MAX_SOCKET_FOLDER_BYTES: usize = 64;
const SOCKETS_LINK: &str = "sockets";

#[derive(Debug)]
pub struct DataDir {
    root: PathBuf,
    own: TempDir,
    /// Used if the path of `own` is too long for sockets.
    sockets: Option<TempDir>,
    _alive: File,
}

impl DataDir {
    /// Opens the folder, and deletes the folders of dead processes.
    pub fn open(root: &Path) -> Result<Self, Error> {
        let root = std::path::absolute(root).at("find", root)?;
        let work = create_private(root.join("work"))?;
        let _lock = lock(&work)?;
        reclaim(&work);

        let own = private_folder("", &work)?;
        let alive = lock(own.path())?;
        let mut sockets = None;
        if own.path().as_os_str().len() > MAX_SOCKET_FOLDER_BYTES {
            let elsewhere = sockets.insert(private_folder("tfleet-", Path::new("/tmp"))?);
            symlink(elsewhere.path(), own.path().join(SOCKETS_LINK)).at("write in", own.path())?;
        }
        Ok(Self { root, own, sockets, _alive: alive })
    }

    /// A folder that outlives this process, private to its user.
    pub fn persistent_dir(&self, name: &str) -> Result<PathBuf, Error> {
        create_private(self.root.join(name))
    }

    /// Deletes the folders of processes that have died since it was opened.
    pub fn reclaim(&self) {
        let work = self.root.join("work");
        if let Some(_lock) = lock_if_free(&work) {
            reclaim(&work);
        }
    }

    /// A private folder, which is deleted when it is dropped or this process dies.
    pub fn working_folder(&self) -> Result<TempDir, Error> {
        private_folder("run-", self.own.path())
    }

    /// A working folder whose path depends only on `name`, with its lock. `None` if it is in use.
    pub(crate) fn fixed_folder(&self, name: &Digest) -> Result<Option<(TempDir, File)>, Error> {
        let (work, name) = (self.root.join("work"), format!("module-{name}"));
        let _turn = lock(&work)?;
        if let Some(_dead) = lock_if_free(&work.join(&name)) {
            let _ = fs::remove_dir_all(work.join(&name));
        }
        let mut builder = tempfile::Builder::new();
        builder.prefix(&name).rand_bytes(0).permissions(Permissions::from_mode(0o700));
        let folder = builder.tempdir_in(&work).ok();
        Ok(folder.and_then(|folder| lock_if_free(folder.path()).map(|claim| (folder, claim))))
    }

    pub(crate) fn socket_folder(&self) -> Result<TempDir, Error> {
        private_folder("s", self.sockets.as_ref().unwrap_or(&self.own).path())
    }
}

fn reclaim(work: &Path) {
    for folder in fs::read_dir(work).into_iter().flatten().flatten().map(|entry| entry.path()) {
        if let Some(_dead) = lock_if_free(&folder) {
            for leftover in fs::read_link(folder.join(SOCKETS_LINK)).into_iter().chain([folder]) {
                if let Err(error) = fs::remove_dir_all(&leftover) {
                    tracing::debug!(%error, path = %leftover.display(), "cannot remove a leftover");
                }
            }
        }
    }
}

/// Waits for a folder's lock, which ends with the handle or with the process.
pub(crate) fn lock(folder: &Path) -> Result<File, Error> {
    File::open(folder).and_then(|handle| handle.lock().map(|()| handle)).at("lock", folder)
}

/// Like [`lock`], without blocking the runtime.
pub(crate) async fn wait_for_lock(folder: &Path) -> Result<File, Error> {
    let waiting = folder.to_owned();
    let lock_file = tokio::task::spawn_blocking(move || lock(&waiting)).await;
    lock_file.map_err(std::io::Error::other).at("lock", folder)?
}

pub(crate) fn lock_if_free(folder: &Path) -> Option<File> {
    File::open(folder).ok().filter(|handle| handle.try_lock().is_ok())
}

fn create_private(path: PathBuf) -> Result<PathBuf, Error> {
    DirBuilder::new().recursive(true).mode(0o700).create(&path).at("create", &path)?;
    Ok(path)
}

fn private_folder(prefix: &str, parent: &Path) -> Result<TempDir, Error> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(prefix).permissions(Permissions::from_mode(0o700));
    builder.tempdir_in(parent).at("write in", parent)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dead_process_s_folder_is_removed_and_a_live_one_s_is_kept() {
        let root = TempDir::new().unwrap();
        let live = DataDir::open(root.path()).unwrap();
        let dead = root.path().join("work/dead");
        fs::create_dir_all(dead.join("run-1")).unwrap();

        DataDir::open(root.path()).unwrap();
        assert!(!dead.exists());
        assert!(live.working_folder().is_ok());
    }

    #[test]
    fn sockets_fit_however_deep_the_folder_is() {
        let root = TempDir::new().unwrap();
        let data = DataDir::open(&root.path().join("x".repeat(120))).unwrap();
        let folder = data.socket_folder().unwrap();
        std::os::unix::net::UnixListener::bind(folder.path().join("plugin4294967295")).unwrap();
        assert_eq!(folder.path().metadata().unwrap().permissions().mode() & 0o777, 0o700);
    }
}
