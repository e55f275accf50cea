//! The files in `schemas/json` are generated from the types. `UPDATE_SCHEMAS=1` rewrites them.

use std::path::Path;

use schemars::{Schema, schema_for};
use tfleet_schemas::{Event, Job, Reply, Resource};

#[test]
fn the_checked_in_schemas_are_current() {
    let schemas: [(&str, Schema); 4] = [
        ("event", schema_for!(Event)),
        ("job", schema_for!(Job)),
        ("reply", schema_for!(Reply)),
        ("resource", schema_for!(Resource)),
    ];
    for (name, schema) in schemas {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("json/{name}.schema.json"));
        let generated = serde_json::to_string_pretty(&schema).unwrap() + "\n";
        if std::env::var_os("UPDATE_SCHEMAS").is_some() {
            std::fs::write(&path, &generated).unwrap();
        }
        assert!(
            std::fs::read_to_string(&path).is_ok_and(|stored| stored == generated),
            "{} is stale: run `UPDATE_SCHEMAS=1 cargo test --workspace checked_in_schemas`",
            path.display()
        );
    }
}
