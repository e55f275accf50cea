//! Filling a resource's variables in.

use tfleet_schemas::{Reason, Resource, Template};

use super::inputs::Values;
use crate::error::Failure;

/// The filled resource is stored in the manifest and shown in plans, so it takes no secret.
pub(crate) fn fill(template: &Template, values: &Values) -> Result<Resource, Failure> {
    if let Some((name, _)) = values.iter().find(|(_, (_, is_secret))| *is_secret) {
        let why = format!(
            "the variable {name} is secret, and only a module or a cluster's environment takes a secret"
        );
        return Err(Failure::permanent(Reason::SecretNotAllowed, why));
    }
    let values = values.iter().map(|(name, (value, _))| (name.clone(), value.clone())).collect();
    template.fill(&values).map_err(|problems| {
        let problems = Vec::from_iter(problems.iter().map(ToString::to_string)).join("; ");
        Failure::permanent(Reason::BadValue, format!("with its variables' values: {problems}"))
    })
}
