//! Filling a resource's variables in.

use tfleet_schemas::{Problem, Reason, Resource, Template};

use super::inputs::Values;
use crate::error::Failure;

/// Gives the resource, and whether a secret went into it.
pub(crate) fn fill(template: &Template, values: &Values) -> Result<(Resource, bool), Failure> {
    let bad = |why: String| Failure::permanent(Reason::BadValue, why);
    let secrets = values.iter().filter(|(_, (_, is_secret))| *is_secret);
    let secrets: Vec<_> = secrets.map(|(name, _)| name).collect();
    if let Some(name) = secrets.iter().find(|name| !template.can_mask(name)) {
        return Err(bad(format!(
            "the variable {name} is secret, and secret variables are allowed only in a Route 53 record's `values`"
        )));
    }
    let values = values.iter().map(|(name, (value, _))| (name.clone(), value.clone())).collect();
    let resource = template.fill(&values).map_err(|problems| {
        // A message may quote a secret in a spelling that the redactor does not know.
        let describe = |problem: &Problem| match secrets.is_empty() {
            true => problem.to_string(),
            false => format!("{} is not valid", problem.path),
        };
        let problems = Vec::from_iter(problems.iter().map(describe)).join("; ");
        bad(format!("with its variables' values: {problems}"))
    })?;
    Ok((resource, !secrets.is_empty()))
}
