//! Finds the inputs that pass a dependency's output to a function or to a condition.
//!
//! Rendering cannot show these: `replace(output, "https://", "")` leaves a marker as it is.

use std::collections::BTreeSet;

use hcl_edit::expr::{BinaryOp, Conditional, FuncCall, ObjectKey, ObjectValue, Traversal};
use hcl_edit::structure::Body;
use hcl_edit::visit::{self, Visit};

use super::code::is_too_deep;

/// These only put their arguments into a larger value, or take a member out of one.
const HARMLESS: [&str; 9] =
    ["concat", "element", "format", "join", "jsonencode", "lookup", "merge", "tolist", "try"];

/// Their names, for one `.hcl` file.
pub(super) fn computed_inputs(text: &str) -> BTreeSet<String> {
    let mut search = Search::default();
    let body = Some(text).filter(|it| !is_too_deep(it)).and_then(|it| it.parse::<Body>().ok());
    if let Some(inputs) = body.as_ref().and_then(|it| it.get_attribute("inputs")) {
        search.visit_expr(&inputs.value);
    }
    search.found
}

#[derive(Default)]
struct Search {
    input: Option<String>,
    is_computing: bool,
    found: BTreeSet<String>,
}

impl Search {
    fn computing(&mut self, is_computing: bool, visit: impl FnOnce(&mut Self)) {
        let before = self.is_computing;
        self.is_computing |= is_computing && self.input.is_some();
        visit(self);
        self.is_computing = before;
    }
}

impl Visit for Search {
    fn visit_object_item(&mut self, key: &ObjectKey, value: &ObjectValue) {
        let before = self.input.clone();
        let name = key.as_ident().map(|it| it.as_str()).or_else(|| key.as_expr()?.as_str());
        self.input = before.clone().or(name.map(str::to_owned));
        visit::visit_object_item(self, key, value);
        self.input = before;
    }

    fn visit_func_call(&mut self, call: &FuncCall) {
        let is_harmless = HARMLESS.contains(&call.name.name.as_str());
        self.computing(!is_harmless, |it| visit::visit_func_call(it, call));
    }

    fn visit_binary_op(&mut self, operation: &BinaryOp) {
        self.computing(true, |it| visit::visit_binary_op(it, operation));
    }

    fn visit_conditional(&mut self, choice: &Conditional) {
        self.computing(true, |it| it.visit_expr(&choice.cond_expr));
        self.visit_expr(&choice.true_expr);
        self.visit_expr(&choice.false_expr);
    }

    fn visit_traversal(&mut self, traversal: &Traversal) {
        let is_output = traversal.expr.as_variable().is_some_and(|it| it.as_str() == "dependency");
        self.found.extend(self.input.clone().filter(|_| is_output && self.is_computing));
        visit::visit_traversal(self, traversal);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_input_is_computed_if_a_function_or_a_condition_looks_into_an_output() {
        let text = r#"
            inputs = merge(local.common, {
              host     = replace(dependency.a.outputs.url, "https://", "")
              "nested" = { all = ["${lower(dependency.a.outputs.name)}/*"] }
              is_prod  = dependency.a.outputs.stage == "prod"
              chosen   = local.stage == "prod" ? dependency.a.outputs.id : null
              policy   = jsonencode({ Resource = [dependency.a.outputs.arn], Sid = upper("x") })
              first    = try(dependency.a.outputs.ids[0], null)
            })
        "#;
        assert_eq!(Vec::from_iter(computed_inputs(text)), ["host", "is_prod", "nested"]);
    }
}
