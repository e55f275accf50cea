//! Keeps a plan that awaits approval, with the files that planning wrote.
//!
//! Many modules give other values in each plan: a time, or the name of an archive that they have just
//! built. To plan again after the approval would then never give what was approved.

use std::fs::{self, File};
use std::io;

use bytes::Bytes;
use tfleet_schemas::Digest;

use crate::error::IoContext;
use crate::install::LOCK_FILE;
use crate::package::archive;
use crate::plan_file::open_regular;
use crate::subset::ExcludedState;
use crate::{Error, Session};

/// The archive starts with these, in this order.
const PARTS: [&str; 3] = ["basis", "state", "plan"];

impl Session<'_> {
    /// `basis` covers all that the plan was made from. The plan has secrets, as the state has.
    pub async fn pack_plan(&self, basis: &Digest) -> Result<Bytes, Error> {
        // Nothing of the module may move its files meanwhile.
        self.restart_providers().await;
        let package = self.own_package();
        let written = package.written_since(&self.before_plan)?;
        let pack = || {
            let mut archive = archive::builder();
            let parts = [
                self.basis(basis).as_str().into(),
                self.gateway.state().to_vec(),
                fs::read(self.plan_file())?,
            ];
            for (name, content) in PARTS.iter().zip(parts) {
                archive::add_bytes(&mut archive, name, &content)?;
            }
            for path in &written {
                archive::add_file(&mut archive, path, &package.files().join(path))?;
            }
            archive.into_inner()?.finish()
        };
        Ok(tokio::task::block_in_place(pack).doing("pack the plan")?.into())
    }

    /// Makes a packed plan the saved one if it has one of these `bases`, and tells which.
    pub async fn restore_plan<'b>(
        &self,
        packed: &[u8],
        bases: &'b [Digest],
    ) -> Result<Option<&'b Digest>, Error> {
        self.restart_providers().await;
        let unpack = || {
            let mut archive = archive::reader(packed);
            let mut entries = archive.entries()?;
            let mut next = || archive::next_bytes(&mut entries);
            let own = next()?;
            let Some(basis) = bases.iter().find(|it| self.basis(it).as_str().as_bytes() == own)
            else {
                return Ok(None);
            };
            // A stack that has no state yet gets an empty one of a new lineage in each run.
            self.gateway.serve(next()?.into(), ExcludedState::default());
            io::copy(&mut &next()?[..], &mut File::create(self.plan_file())?)?;
            archive::unpack(entries, &self.own_package().files()).map(|()| Some(basis))
        };
        tokio::task::block_in_place(unpack).doing("unpack the held plan")
    }

    /// A plan works only under its own CLI and lock file, and may have the module's absolute path in it.
    fn basis(&self, given: &Digest) -> Digest {
        let lock = open_regular(&self.root.join(LOCK_FILE)).and_then(io::read_to_string).ok();
        Digest::of(&(given, &self.cli.version, lock, self.root.to_string_lossy()))
    }
}
