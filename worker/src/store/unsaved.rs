//! States that the bucket has refused, kept on this machine until it takes them.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tfleet_bucket::StackFiles;
use tfleet_schemas::{Digest, RunId, StackRef, to_json};

#[derive(Debug, Clone)]
pub(crate) struct UnsavedStates(pub(crate) PathBuf);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Unsaved {
    /// The version of this format.
    pub(crate) format: u32,
    pub(crate) stack: StackRef,
    pub(crate) run: RunId,
    /// The digests of the stored states that this one may replace: the one that the run last saved,
    /// and any whose write failed in a way that does not rule out its having arrived.
    pub(crate) replaces: BTreeSet<Digest>,
    pub(crate) state: String,
}

impl Unsaved {
    pub(crate) const FORMAT: u32 = 1;
}

impl UnsavedStates {
    /// Writes the file whole or not at all, readable by this user alone, and gives its path.
    pub(crate) fn keep(&self, files: &StackFiles, unsaved: &Unsaved) -> io::Result<PathBuf> {
        let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
        file.write_all(to_json(unsaved).as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(self.path(files))?;
        File::open(&self.0)?.sync_all()?;
        Ok(self.path(files))
    }

    pub(crate) fn find(&self, files: &StackFiles) -> io::Result<Option<Unsaved>> {
        match read(&self.path(files)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            found => found.map(Some),
        }
    }

    pub(crate) fn discard(&self, files: &StackFiles) -> io::Result<()> {
        fs::remove_file(self.path(files)).or_else(|error| match error.kind() {
            io::ErrorKind::NotFound => Ok(()),
            _ => Err(error),
        })
    }

    /// The stacks that have a file here, whichever bucket they belong to.
    pub(crate) fn stacks(&self) -> BTreeSet<StackRef> {
        let files = fs::read_dir(&self.0).into_iter().flatten().flatten();
        files.filter_map(|entry| read(&entry.path()).ok()).map(|unsaved| unsaved.stack).collect()
    }

    fn path(&self, files: &StackFiles) -> PathBuf {
        self.0.join(format!("{}.json", Digest::of(&files.own_state_url())))
    }
}

fn read(path: &std::path::Path) -> io::Result<Unsaved> {
    let unsaved = serde_json::from_slice(&fs::read(path)?)
        .ok()
        .filter(|it: &Unsaved| it.format == Unsaved::FORMAT);
    unsaved.ok_or_else(|| {
        io::Error::other(format!("{} is not an unsaved state of this release", path.display()))
    })
}
