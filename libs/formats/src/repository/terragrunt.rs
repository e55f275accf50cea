//! Has `terragrunt` render a unit.
//!
//! Terragrunt asks terraform for each dependency's outputs. Here a script answers in terraform's place,
//! with a marker for every output. So no state is read, no mock output is used, and the rendered inputs
//! show which output went where.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::Value;

use super::code::entries;
use super::markers::Markers;

/// Notes the backend or the unit that it is asked about, under a number that goes into the markers.
const STAND_IN: &str = r#"#!/bin/sh
here=${0%/*}
call=$(pwd | cksum | cut -d ' ' -f 1)
case $1 in
*version) echo 'OpenTofu v1.11.0' ;;
init) printf '%s\n' "$@" >>"$here/$call.asked" ;;
output)
    { echo "folder=$(pwd -P)"; cat ./*.tf ./*.tf.json 2>/dev/null; } >>"$here/$call.asked"
    sed "s/@CALL@/$call/g" "$here/outputs.json"
    ;;
esac
"#;
const MAX_ERROR_CHARACTERS: usize = 300;

pub(super) struct Rendered {
    pub(super) unit: Value,
    pub(super) is_second: bool,
    /// Terragrunt logs an input that it cannot work out, renders it as an empty text, and succeeds.
    pub(super) has_errors: bool,
    /// By the number in the markers: the arguments and the code with which outputs were asked for.
    pub(super) asked: BTreeMap<String, String>,
}

pub(super) fn render(
    folder: &Path,
    markers: Markers<'_>,
    environment: impl IntoIterator<Item = (String, String)>,
) -> Result<Rendered, String> {
    let prepare = || {
        let scratch = tempfile::tempdir()?;
        fs::write(scratch.path().join("outputs.json"), markers.printed("@CALL@").to_string())?;
        fs::write(scratch.path().join("tofu"), STAND_IN)?;
        fs::set_permissions(scratch.path().join("tofu"), fs::Permissions::from_mode(0o700))
            .map(|()| scratch)
    };
    let scratch = prepare().map_err(|cause| format!("cannot write a scratch folder: {cause}"))?;
    let mut command = Command::new("terragrunt");
    command.args([
        "render",
        "--json",
        "--non-interactive",
        "--log-format=json",
        "--log-level=error",
    ]);
    command
        .arg("--tf-path")
        .arg(scratch.path().join("tofu"))
        .arg("--download-dir")
        .arg(scratch.path().join("cache"));
    let output = command.current_dir(folder).envs(environment).stdin(Stdio::null()).output();
    let output = output.map_err(|cause| format!("cannot run terragrunt: {cause}"))?;
    let unit = serde_json::from_slice(&output.stdout).ok().filter(|_| output.status.success());
    let unit = unit.ok_or_else(|| failure(&output.stderr, folder))?;

    let asked = entries(scratch.path()).filter_map(|file| {
        let call = file.file_name()?.to_str()?.strip_suffix(".asked")?.to_owned();
        Some((call, fs::read_to_string(file).ok()?))
    });
    let has_errors = String::from_utf8_lossy(&output.stderr).contains(r#""level":"error""#);
    Ok(Rendered { unit, is_second: markers.is_second, has_errors, asked: asked.collect() })
}

/// The last error sums the others up, and quotes no code.
fn failure(log: &[u8], folder: &Path) -> String {
    let log = String::from_utf8_lossy(log);
    let mut messages = log.lines().filter_map(|it| serde_json::from_str::<Value>(it).ok());
    let last = messages.next_back().and_then(|it| it["msg"].as_str().map(str::to_owned));
    let last = last.unwrap_or_default().replace(&format!("{}/", folder.display()), "");
    let last = String::from_iter(
        Vec::from_iter(last.split_whitespace()).join(" ").chars().take(MAX_ERROR_CHARACTERS),
    );
    format!("terragrunt cannot render it with a stand-in for each output: {last}")
}
