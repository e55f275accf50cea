//! What tfleet adds to a module's own files.

use serde_json::{Value, json};
use tfleet_schemas::{ModuleSpec, Move, StateAddress};

/// A file of `moved` blocks. Terraform passes over one whose object has moved already.
pub fn render_moves(moves: &[Move]) -> Option<String> {
    let block = |Move { from, to }: &Move| {
        let [from, to] = [from, to].map(|address| crate::expression::escape(address.as_str()));
        format!("moved {{\n  from = {from}\n  to   = {to}\n}}\n")
    };
    (!moves.is_empty()).then(|| moves.iter().map(block).collect())
}

/// An `import` block.
pub fn render_import(address: &StateAddress, id: &str) -> String {
    let [to, id] = [address.as_str(), &json!(id).to_string()].map(crate::expression::escape);
    format!("import {{\n  to = {to}\n  id = {id}\n}}\n")
}

/// All that can be said of a module offline: where its code comes from, and what it is given.
pub fn describe_module(spec: &ModuleSpec) -> Value {
    let ModuleSpec { source, version, files, variables, variable_files, moves, .. } = spec;
    json!({
        "source": source,
        "version": version,
        "files": files,
        "variables": variables,
        "variable_files": variable_files,
        "moved": moves,
    })
}
