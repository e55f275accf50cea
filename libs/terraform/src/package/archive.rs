//! Packs files with their exact times. Some modules store the time of an archive that they have built,
//! and build it again if that differs.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::time::{Duration, SystemTime};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

use crate::plan_file::open_regular;

/// A header's own field has only whole seconds.
const TIME: &str = "mtime";

pub(crate) type Builder = tar::Builder<GzEncoder<Vec<u8>>>;

pub(crate) fn builder() -> Builder {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    archive.follow_symlinks(false);
    archive
}

pub(crate) fn reader(packed: &[u8]) -> tar::Archive<GzDecoder<&[u8]>> {
    tar::Archive::new(GzDecoder::new(packed))
}

/// Adds a regular file.
pub(crate) fn add_file(archive: &mut Builder, name: &Path, file: &Path) -> io::Result<()> {
    let mut file = open_regular(file)?;
    if let Ok(time) = file.metadata()?.modified()?.duration_since(SystemTime::UNIX_EPOCH) {
        let time = format!("{}.{:09}", time.as_secs(), time.subsec_nanos());
        archive.append_pax_extensions([(TIME, time.as_bytes())])?;
    }
    archive.append_file(name, &mut file)
}

pub(crate) fn add_bytes(archive: &mut Builder, name: &str, content: &[u8]) -> io::Result<()> {
    let mut header = tar::Header::new_gnu();
    header.set_size(content.len() as u64);
    archive.append_data(&mut header, name, content)
}

/// The content of the next entry.
pub(crate) fn next_bytes(entries: &mut tar::Entries<'_, impl Read>) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    entries.next().ok_or(io::ErrorKind::UnexpectedEof)??.read_to_end(&mut content)?;
    Ok(content)
}

/// Unpacks the remaining entries, and nothing outside `folder`.
pub(crate) fn unpack(entries: tar::Entries<'_, impl Read>, folder: &Path) -> io::Result<()> {
    for entry in entries {
        let mut entry = entry?;
        let (time, path) = (time_of(&mut entry), entry.path()?.into_owned());
        if entry.unpack_in(folder)? && path.is_relative() {
            set_time(&folder.join(path), time)?;
        }
    }
    Ok(())
}

pub(crate) fn time_of(entry: &mut tar::Entry<'_, impl Read>) -> Option<SystemTime> {
    let found = entry.pax_extensions().ok()??.flatten().find(|it| it.key() == Ok(TIME))?;
    let (seconds, nanos) = found.value().ok()?.split_once('.')?;
    let nanos = Duration::from_nanos(nanos.parse().ok()?);
    SystemTime::UNIX_EPOCH
        .checked_add(Duration::from_secs(seconds.parse().ok()?).checked_add(nanos)?)
}

pub(crate) fn set_time(file: &Path, time: Option<SystemTime>) -> io::Result<()> {
    time.map_or(Ok(()), |time| File::open(file)?.set_modified(time))
}
