//! A copy of the mirror in which each large provider is a script that starts the real one.
//!
//! Terraform hashes every provider that it installs or runs, which takes seconds for AWS's. The mirror
//! is the operator's own, so that would check nothing.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::Environment;
use crate::install::{LINKED_MIRROR, executables, offer_mirror};

const FOLDER: &str = "launchers";
const MIN_BYTES: u64 = 1 << 20;

#[derive(Debug, Default)]
pub(crate) struct Launchers {
    /// Has `init` take providers from this copy alone.
    pub(crate) environment: Environment,
    /// By the script.
    binaries: BTreeMap<PathBuf, PathBuf>,
}

impl Launchers {
    pub(super) fn write(mirror: &Path, scratch: &Path) -> io::Result<Self> {
        let folder = scratch.canonicalize()?.join(FOLDER);
        fs::create_dir_all(&folder)?;
        let (environment, mut binaries) = (offer_mirror(mirror, &folder)?, BTreeMap::new());
        for link in executables(&folder.join(LINKED_MIRROR))? {
            let binary = link.canonicalize()?;
            let is_packed = link.extension().is_some_and(|it| it == "zip");
            let quoted = binary.to_str().map(|it| it.replace('\'', r"'\''"));
            if let Some(quoted) = quoted.filter(|_| !is_packed)
                && binary.metadata()?.len() >= MIN_BYTES
            {
                fs::remove_file(&link)?;
                fs::write(&link, format!("#!/bin/sh\nexec '{quoted}' \"$@\"\n"))?;
                fs::set_permissions(&link, fs::Permissions::from_mode(0o700))?;
                binaries.insert(link, binary);
            }
        }
        Ok(Self { environment, binaries })
    }

    /// The program that an installed provider stands for.
    pub(super) fn binary(&self, executable: &Path) -> io::Result<PathBuf> {
        let real = executable.canonicalize()?;
        Ok(self.binaries.get(&real).cloned().unwrap_or(real))
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn a_large_provider_is_offered_as_a_script_that_starts_it() {
        let scratch = tempfile::tempdir().unwrap();
        let (top, name) =
            (scratch.path().canonicalize().unwrap(), "h/a/b/1.0.0/x/terraform-provider-b");
        let real = top.join("it's a mirror").join(name);
        fs::create_dir_all(real.parent().unwrap()).unwrap();
        fs::write(&real, "#!/bin/sh\necho \"$1\"; exit\n".to_owned() + &"#".repeat(2 << 20))
            .unwrap();
        fs::set_permissions(&real, fs::Permissions::from_mode(0o700)).unwrap();

        let launchers = Launchers::write(&top.join("it's a mirror"), &top).unwrap();

        let offered = top.join(FOLDER).join(LINKED_MIRROR).join(name);
        assert!(offered.metadata().unwrap().len() < MIN_BYTES);
        assert_eq!(launchers.binary(&offered).unwrap(), real);
        let script = fs::read_to_string(&offered).unwrap().replace("exec ", "sh ");
        let output = Command::new("sh").args(["-c", &script, "launcher", "a b"]).output().unwrap();
        assert_eq!(output.stdout, b"a b\n");
    }
}
