//! A module's files, sent with the module from a checkout.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use schemars::JsonSchema;
use serde::Serialize;

use crate::resource::is_default;
use crate::resource::reader::{Fields, Node};

const MAX_FILES: usize = 1000;
const MAX_PATH_BYTES: usize = 512;

/// Stands in place of `source`. Paths start at the folder that has all of the files.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Upload {
    /// The module's own folder, if it uses files outside that.
    #[serde(skip_serializing_if = "is_default")]
    pub folder: Option<String>,
    pub files: BTreeMap<String, String>,
    /// The files that are not text, in base64.
    #[serde(skip_serializing_if = "is_default")]
    pub binary_files: BTreeMap<String, String>,
}

impl Upload {
    pub fn add(&mut self, path: String, content: Vec<u8>) {
        match str::from_utf8(&content).ok().filter(|text| !text.contains('\0')) {
            Some(text) => self.files.insert(path, text.to_owned()),
            None => self.binary_files.insert(path, BASE64_STANDARD.encode(content)),
        };
    }

    /// Each path is relative, and stays inside the folder that it starts at.
    pub fn contents(&self) -> impl Iterator<Item = (&String, Vec<u8>)> {
        let texts = self.files.iter().map(|(path, text)| (path, text.clone().into_bytes()));
        let decoded = |text| BASE64_STANDARD.decode(text).unwrap_or_default();
        texts.chain(self.binary_files.iter().map(move |(path, text)| (path, decoded(text))))
    }

    pub(super) fn read(node: &Node) -> Option<Self> {
        let fields = node.fields(&["folder", "files", "binary_files"])?;
        fields.required("files")?;
        let upload = Self {
            folder: fields.optional("folder").and_then(|it| it.parse_with(check_path)),
            files: read_files(&fields, "files"),
            binary_files: read_files(&fields, "binary_files"),
        };
        for (path, text) in &upload.binary_files {
            if upload.files.contains_key(path) || BASE64_STANDARD.decode(text).is_err() {
                node.report_at("binary_files", format!("{path} is not base64, or is in files too"));
            }
        }
        Some(upload)
    }
}

fn read_files(fields: &Fields, name: &str) -> BTreeMap<String, String> {
    let entries = fields.optional(name).and_then(|it| it.entries_up_to("files", MAX_FILES));
    let read = |(path, file): (&str, Node)| {
        Some((check_path(path).map_or_else(|why| file.refuse(why), Some)?, file.text()?))
    };
    entries.into_iter().flatten().filter_map(read).collect()
}

fn check_path(path: &str) -> Result<String, String> {
    let is_plain = |part| !matches!(part, "" | "." | ".." | ".git" | ".terraform");
    match path.len() <= MAX_PATH_BYTES && !path.contains(char::is_control) {
        true if path.split('/').all(is_plain) => Ok(path.to_owned()),
        _ => Err(format!("{path:?} is not a path inside the upload, such as modules/app/main.tf")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_stays_inside_the_upload() {
        for invalid in ["../a.tf", "/a.tf", "a//b", "a/.terraform/x", "a/../../b", ""] {
            assert!(check_path(invalid).is_err(), "{invalid}");
        }
        assert!(check_path("a b/.terraform.lock.hcl").is_ok());
    }
}
