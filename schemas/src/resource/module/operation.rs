//! One change to a module's state, which an operator asks for.

use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;

use super::paths::StateAddress;
use crate::resource::reader::Node;

const MAX_ID_BYTES: usize = 2048;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum StateOperation {
    Import {
        address: StateAddress,
        id: String,
    },
    Replace {
        address: StateAddress,
    },
    /// Forgets the objects at or under the address.
    Remove {
        address: StateAddress,
    },
    Move {
        from: StateAddress,
        to: StateAddress,
    },
}

impl StateOperation {
    pub(super) fn read(node: &Node) -> Option<Self> {
        const NAMES: [&str; 4] = ["import", "replace", "remove", "move"];
        let (name, node) = node.fields(&NAMES)?.one_of(&NAMES)?;
        let fields = node.fields(match name {
            "import" => &["address", "id"],
            "move" => &["from", "to"],
            _ => &["address"],
        })?;
        let address = |key| fields.required(key)?.parse();
        Some(match name {
            "import" => Self::Import {
                address: address("address")?,
                id: fields.required("id")?.checked_text(read_id)?,
            },
            "replace" => Self::Replace { address: address("address")? },
            "remove" => Self::Remove { address: address("address")? },
            _ => Self::Move { from: address("from")?, to: address("to")? },
        })
    }
}

fn read_id(text: &str) -> Result<String, String> {
    match (1..=MAX_ID_BYTES).contains(&text.len()) && !text.contains(char::is_control) {
        true => Ok(text.to_owned()),
        false => Err(format!("an id is one line of at most {MAX_ID_BYTES} bytes")),
    }
}

/// As on the command line.
impl fmt::Display for StateOperation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Import { address, id } => write!(f, "import {address} {id}"),
            Self::Replace { address } => write!(f, "replace {address}"),
            Self::Remove { address } => write!(f, "state rm {address}"),
            Self::Move { from, to } => write!(f, "state mv {from} {to}"),
        }
    }
}
