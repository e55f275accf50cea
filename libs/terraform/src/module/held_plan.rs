//! Keeps a plan that awaits approval, with the files that planning wrote.
//!
//! Many modules give other values in each plan: a time, or the name of an archive that they have just
//! built. To plan again after the approval would then never give what was approved.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use bytes::Bytes;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use tfleet_schemas::Digest;

use crate::error::IoContext;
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
        let Some(package) = &self.package else { unreachable!("only a module's plan is kept") };
        let mut written = package.stamps()?;
        written.retain(|path, stamp| self.before_plan.get(path) != Some(stamp));
        let pack = || {
            let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
            let parts = [
                self.basis(basis).as_str().into(),
                self.gateway.state().to_vec(),
                fs::read(self.plan_file())?,
            ];
            for (name, content) in PARTS.iter().zip(parts) {
                let mut header = tar::Header::new_gnu();
                header.set_size(content.len() as u64);
                archive.append_data(&mut header, name, &content[..])?;
            }
            for path in written.keys() {
                archive.append_file(path, &mut open_regular(&package.files().join(path))?)?;
            }
            archive.into_inner()?.finish()
        };
        Ok(tokio::task::block_in_place(pack).doing("pack the plan")?.into())
    }

    /// Makes a packed plan the saved one if it has the same `basis`, and tells whether it has.
    pub async fn restore_plan(&self, packed: &[u8], basis: &Digest) -> Result<bool, Error> {
        let Some(package) = &self.package else { unreachable!("only a module's plan is kept") };
        self.restart_providers().await;
        let unpack = |files: &Path| {
            let mut archive = tar::Archive::new(GzDecoder::new(packed));
            let mut entries = archive.entries()?;
            let mut next = || {
                let mut content = Vec::new();
                entries.next().ok_or(io::ErrorKind::UnexpectedEof)??.read_to_end(&mut content)?;
                io::Result::Ok(content)
            };
            if next()? != self.basis(basis).as_str().as_bytes() {
                return Ok(false);
            }
            // A stack that has no state yet gets an empty one of a new lineage in each run.
            self.gateway.serve(next()?.into(), ExcludedState::default());
            io::copy(&mut &next()?[..], &mut File::create(self.plan_file())?)?;
            entries.try_for_each(|entry| entry?.unpack_in(files).map(drop)).map(|()| true)
        };
        tokio::task::block_in_place(|| unpack(&package.files())).doing("unpack the held plan")
    }

    /// A plan works only under its own CLI, and may have the module's absolute path in it.
    fn basis(&self, given: &Digest) -> Digest {
        Digest::of(&(given, &self.cli.version, self.root.to_string_lossy()))
    }
}
