//! A state that people and other tools use too.

use serde_json::{Value, json};
use tfleet_schemas::Digest;

use super::{State, elements};
use crate::Error;
use crate::cli::REGISTRIES;

impl State {
    /// Changes with any object or output, and not with a write of the same state.
    pub fn content_digest(&self) -> Digest {
        let file: Value = serde_json::from_slice(&self.bytes).unwrap_or_default();
        Digest::of(&(&self.fingerprint, &file["resources"], &file["outputs"]))
    }

    /// Fails if its writer is so old that it could not read what a newer CLI writes.
    pub fn require_compatible_writer(&self) -> Result<(), Error> {
        match self.written_by.strip_prefix("0.") {
            Some(_) => Err(Error::Module(format!(
                "the state was written by Terraform {}, which could not read it after tfleet: apply with 1.0 or later first, or use copy_from",
                self.written_by
            ))),
            None => Ok(()),
        }
    }

    /// This state, such that the CLI which wrote `earlier` can read it. OpenTofu takes providers from
    /// either registry, and Terraform only from its own. An older CLI refuses the kinds of check result
    /// that it does not know, and every plan works those out again.
    pub fn for_writer_of(self, earlier: &Self) -> Result<Self, Error> {
        let [opentofu, terraform] = REGISTRIES.map(|host| format!("provider[\"{host}/"));
        let is_opentofu = |state: &Self| state.providers.iter().any(|it| it.contains(&opentofu));
        let has_checks = String::from_utf8_lossy(&self.bytes).contains("object_kind");
        let state = if has_checks { self.with_member("check_results", &json!([]))? } else { self };
        if is_opentofu(earlier) || !is_opentofu(&state) {
            return Ok(state);
        }
        state.edited(|file| {
            let providers =
                elements(&mut file["resources"]).filter_map(|it| it.get_mut("provider"));
            providers.for_each(|it| {
                *it = it.as_str().unwrap_or_default().replace(&opentofu, &terraform).into()
            });
        })
    }
}
