//! What `tfleet export` finds in AWS.

use serde_json::Value;

#[derive(Debug, Default)]
pub struct Export {
    pub resources: Vec<Exported>,
    /// What no resource can express, each with the reason.
    pub left_out: Vec<String>,
}

#[derive(Debug)]
pub struct Exported {
    /// A resource that has not been validated yet.
    pub document: Value,
    /// What it has in AWS that the document cannot express, or what sending it would change.
    pub comments: Vec<String>,
}
