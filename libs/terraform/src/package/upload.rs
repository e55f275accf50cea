//! A module's files on their way from a checkout to a worker.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tfleet_schemas::Upload;

use super::files::{Entry, list};
use super::{IGNORED, Package, Reach};
use crate::error::IoContext;
use crate::{DataDir, Error};

/// A spec has at most 1 MiB.
const MAX_BYTES: usize = 900 << 10;
/// An upload has only files, so this one stands for a folder that the module writes in.
const PLACEHOLDER: (&str, &str) = (".tfleet-folder", "The module writes in this folder.");

/// The files that terraform can use for the module in `folder`, all of which have to be in `checkout`.
pub fn read_upload(folder: &Path, checkout: &Path) -> Result<Upload, Error> {
    let folder = folder.canonicalize().at("read", folder)?;
    let is_inside = |path: &Path| {
        path.strip_prefix(checkout).is_ok_and(|it| it.iter().all(|part| part != ".git"))
    };
    let refuse = |path: &Path, why| Err(Error::Module(format!("{} {why}", path.display())));
    let reach = Reach::of(&folder, true, is_inside);
    if let Some(other) = reach.folders.iter().find(|it| !is_inside(it)) {
        return refuse(other, "is part of the module, and is outside the checkout");
    }
    if let Some(other) = reach.refused.first() {
        return refuse(other, "is used by the module, and is outside the checkout");
    }
    let top = reach.top(&folder);
    let is_wanted = |path: &Path| {
        let is_state = path.extension().is_some_and(|it| it == "tfstate");
        !(is_state || IGNORED.iter().any(|it| path.ends_with(it))) && reach.uses(&top.join(path))
    };
    let inner = folder.strip_prefix(top).unwrap_or(&folder).to_string_lossy().into_owned();
    let mut upload = Upload { folder: (!inner.is_empty()).then_some(inner), ..Upload::default() };
    let mut bytes = 0;
    for (path, kind) in list(top, is_wanted)? {
        let file = top.join(&path);
        match kind {
            Entry::Folder => continue,
            Entry::Link(_)
                if !file.canonicalize().is_ok_and(|it| it.is_file() && is_inside(&it)) =>
            {
                return refuse(&file, "is a link, and not to a file of the checkout");
            }
            Entry::File | Entry::Link(_) => {}
        }
        let content = fs::read(&file).at("read", &file)?;
        bytes += content.len();
        if bytes > MAX_BYTES {
            return refuse(
                &folder,
                "has over 900 KiB of files to send: give the module a git source",
            );
        }
        upload.add(path.to_string_lossy().into_owned(), content);
    }
    for written_in in reach.written_in.iter().filter(|it| !folder.starts_with(it)) {
        let path = written_in.strip_prefix(top).unwrap_or(written_in).join(PLACEHOLDER.0);
        upload.add(path.to_string_lossy().into_owned(), PLACEHOLDER.1.into());
    }
    Ok(upload)
}

impl Package {
    pub fn of_upload(data: &DataDir, upload: &Upload) -> Result<Self, Error> {
        let scratch = data.working_folder()?;
        for (path, content) in upload.contents() {
            let file = scratch.path().join(path);
            let mode = if content.starts_with(b"#!") { 0o700 } else { 0o600 };
            let write = || {
                fs::create_dir_all(file.parent().unwrap_or(&file))?;
                fs::write(&file, &content)?;
                fs::set_permissions(&file, fs::Permissions::from_mode(mode))
            };
            write().doing(format_args!("write the module's {path}"))?;
        }
        Self::copy(data, scratch.path(), Path::new(upload.folder.as_deref().unwrap_or_default()))
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn an_upload_has_what_the_module_uses_and_nothing_from_outside_the_checkout() {
        let scratch = tempfile::tempdir().unwrap();
        let top = scratch.path().canonicalize().unwrap();
        let files: [(_, &[u8]); 7] = [
            ("repo/m/app/main.tf", br#"module "net" { source = "../net" }"#),
            ("repo/m/app/code.zip", b"\xff\0"),
            ("repo/m/app/old.tfstate", b""),
            ("repo/m/app/.terraform/a.tf", b""),
            ("repo/m/net/main.tf", b""),
            ("repo/m/other/main.tf", b""),
            ("repo/.git/config", b"a token"),
        ];
        for (file, content) in files {
            fs::create_dir_all(top.join(file).parent().unwrap()).unwrap();
            fs::write(top.join(file), content).unwrap();
        }
        let read = || read_upload(&top.join("repo/m/app"), &top.join("repo"));
        let upload = read().unwrap();
        assert_eq!(upload.folder.as_deref(), Some("app"));
        let sent = Vec::from_iter(upload.contents());
        let paths = Vec::from_iter(sent.iter().map(|(path, _)| path.as_str()));
        assert_eq!(paths, ["app/main.tf", "net/main.tf", "app/code.zip"]);
        assert_eq!(sent[2].1, b"\xff\0");

        symlink("../../.git/config", top.join("repo/m/app/a.txt")).unwrap();
        assert!(read().unwrap_err().to_string().contains("is a link"));
    }

    #[test]
    fn an_upload_has_the_folder_that_is_written_in_and_refuses_a_read_outside_the_checkout() {
        let scratch = tempfile::tempdir().unwrap();
        let top = scratch.path().canonicalize().unwrap();
        for folder in ["repo/app", "repo/builds", "private"] {
            fs::create_dir_all(top.join(folder)).unwrap();
        }
        let read = |code: &str| {
            fs::write(top.join("repo/app/main.tf"), code).unwrap();
            read_upload(&top.join("repo/app"), &top.join("repo"))
        };

        let upload = read(r#"a = "${path.module}/../builds/a.zip""#).unwrap();
        assert_eq!(
            Vec::from_iter(upload.files.into_keys()),
            ["app/main.tf", "builds/.tfleet-folder"]
        );
        let upload = read(r#"a = "${path.module}/../new/a.zip""#).unwrap();
        assert_eq!(upload.folder.as_deref(), Some("app"));
        let refused = read(r#"a = fileset("../../private", "*")"#).unwrap_err();
        assert!(refused.to_string().contains("outside the checkout"), "{refused}");
    }
}
