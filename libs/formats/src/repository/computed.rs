//! Finds the inputs that are worked out from a dependency's output, or that an output selects.
//!
//! Rendering cannot show these: `replace(output, "https://", "")` leaves a marker as it is, and
//! `lookup(sizes, output, "small")` gives the default for every marker.

use std::collections::BTreeSet;

use hcl_edit::expr::{
    BinaryOp, Conditional, Expression, ForCond, ForIntro, FuncCall, Traversal, TraversalOperator,
    UnaryOp,
};
use hcl_edit::structure::Body;
use hcl_edit::template::{ForTemplateExpr, IfTemplateExpr};
use hcl_edit::visit::{self, Visit};

use super::code::is_too_deep;

/// The inputs' names. `None` is anything else, such as the choice of which inputs there are.
pub(super) type Computed = BTreeSet<Option<String>>;

/// For one `.hcl` file.
pub(super) fn computed_inputs(text: &str) -> Computed {
    let mut search = Search::default();
    let body = Some(text).filter(|it| !is_too_deep(it)).and_then(|it| it.parse::<Body>().ok());
    for structure in body.iter().flatten() {
        match structure.as_attribute().filter(|it| it.key.as_str() == "inputs") {
            Some(inputs) => search.visit_inputs(&inputs.value),
            None => search.visit_structure(structure),
        }
    }
    search.found
}

#[derive(Default)]
struct Search {
    input: Option<String>,
    is_computing: bool,
    found: Computed,
}

impl Search {
    /// For an expression whose members are inputs.
    fn visit_inputs(&mut self, inputs: &Expression) {
        match inputs {
            Expression::Object(object) => {
                for (key, value) in object {
                    self.computing(true, |it| it.visit_object_key(key));
                    let name =
                        key.as_ident().map(|it| it.as_str()).or_else(|| key.as_expr()?.as_str());
                    self.input = name.map(str::to_owned);
                    self.visit_object_value(value);
                    self.input = None;
                }
            }
            Expression::FuncCall(call) if call.name.name.as_str() == "merge" => {
                call.args.iter().for_each(|it| self.visit_inputs(it));
            }
            Expression::Conditional(choice) => {
                self.computing(true, |it| it.visit_expr(&choice.cond_expr));
                self.visit_inputs(&choice.true_expr);
                self.visit_inputs(&choice.false_expr);
            }
            Expression::Parenthesis(parenthesis) => self.visit_inputs(parenthesis.inner()),
            other => self.visit_expr(other),
        }
    }

    fn computing(&mut self, is_computing: bool, visit: impl FnOnce(&mut Self)) {
        let before = self.is_computing;
        self.is_computing |= is_computing;
        visit(self);
        self.is_computing = before;
    }
}

impl Visit for Search {
    fn visit_func_call(&mut self, call: &FuncCall) {
        for (position, argument) in call.args.iter().enumerate() {
            self.computing(!passes_on(call, position, argument), |it| it.visit_expr(argument));
        }
    }

    fn visit_unary_op(&mut self, operation: &UnaryOp) {
        self.computing(true, |it| visit::visit_unary_op(it, operation));
    }

    fn visit_binary_op(&mut self, operation: &BinaryOp) {
        self.computing(true, |it| visit::visit_binary_op(it, operation));
    }

    fn visit_conditional(&mut self, choice: &Conditional) {
        self.computing(true, |it| it.visit_expr(&choice.cond_expr));
        self.visit_expr(&choice.true_expr);
        self.visit_expr(&choice.false_expr);
    }

    fn visit_for_intro(&mut self, intro: &ForIntro) {
        self.computing(true, |it| it.visit_expr(&intro.collection_expr));
    }

    fn visit_for_cond(&mut self, condition: &ForCond) {
        self.computing(true, |it| it.visit_expr(&condition.expr));
    }

    fn visit_if_template_expr(&mut self, choice: &IfTemplateExpr) {
        self.computing(true, |it| it.visit_expr(&choice.cond_expr));
        self.visit_template(&choice.template);
    }

    fn visit_for_template_expr(&mut self, each: &ForTemplateExpr) {
        self.computing(true, |it| it.visit_expr(&each.collection_expr));
        self.visit_template(&each.template);
    }

    fn visit_traversal_operator(&mut self, step: &TraversalOperator) {
        self.computing(true, |it| visit::visit_traversal_operator(it, step));
    }

    fn visit_traversal(&mut self, traversal: &Traversal) {
        // `read_terragrunt_config` gives another file's dependencies.
        let is_output = traversal.expr.as_variable().is_some_and(|it| it.as_str() == "dependency")
            || traversal.operators.iter().any(|it| is_attribute(it, "dependency"));
        if is_output && self.is_computing {
            self.found.insert(self.input.clone());
        }
        visit::visit_traversal(self, traversal);
    }
}

/// Whether a function does to a marker in this argument just what it would do to the real output.
fn passes_on(call: &FuncCall, position: usize, argument: &Expression) -> bool {
    let text = |index: usize| call.args.get(index).and_then(Expression::as_str);
    match (call.name.name.as_str(), position) {
        ("concat" | "join" | "merge" | "tolist", _) | ("element", 0) | ("lookup", 2) => true,
        ("format", _) => text(0).is_some_and(|form| {
            form.replace("%%", "").split('%').skip(1).all(|it| it.starts_with(['s', 'v']))
        }),
        // Both would give their default for a member that a marker lacks.
        ("lookup", 0) => {
            let last = argument.as_traversal().and_then(|it| it.operators.last());
            text(1).is_some_and(is_name) && last.is_some_and(|it| is_attribute(it, "outputs"))
        }
        ("try", _) => argument.as_traversal().is_some_and(|path| {
            path.expr.as_variable().is_some() && path.operators.iter().all(|it| is_fixed(it))
        }),
        _ => false,
    }
}

fn is_attribute(step: &TraversalOperator, name: &str) -> bool {
    matches!(step, TraversalOperator::GetAttr(it) if it.as_str() == name)
}

/// Whether a marker has the member that this step names.
fn is_fixed(step: &TraversalOperator) -> bool {
    match step {
        TraversalOperator::GetAttr(_) | TraversalOperator::LegacyIndex(_) => true,
        TraversalOperator::Index(key) => key.is_number() || key.as_str().is_some_and(is_name),
        TraversalOperator::AttrSplat(_) | TraversalOperator::FullSplat(_) => false,
    }
}

fn is_name(key: &str) -> bool {
    key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `@` stands for a dependency's outputs.
    fn found(text: &str) -> Vec<Option<String>> {
        Vec::from_iter(computed_inputs(&text.replace('@', "dependency.a.outputs")))
    }

    fn as_input(value: &str) -> Vec<Option<String>> {
        found(&format!("inputs = merge(local.common, @, {{ \"it\" = {value} }})"))
    }

    #[test]
    fn an_input_is_computed_if_an_output_is_looked_into_or_selects_it() {
        for value in [
            r#"replace(@.url, "https://", "")"#,
            r#"{ all = ["${lower(@.name)}/*"] }"#,
            r#"@.env == "prod""#,
            r#"lookup(local.sizes, @.env, "small")"#,
            r#"lookup(@.sizes, "prod", "small")"#,
            r#"try(local.sizes[@.env], "small")"#,
            r#"try(@.sizes[local.env], "small")"#,
            r#"try(join(",", @.ids), "")"#,
            "element(local.zones, @.number)",
            "[for it in local.all : it if @.is_on]",
            "[for it in @.ids : upper(it)]",
            r#""%{ if @.is_on }a%{ endif }""#,
            "jsonencode({ Resource = [@.arn] })",
            r#"format("%q", @.name)"#,
            "upper(local.common.dependency.a.outputs.name)",
        ] {
            assert_eq!(as_input(value), [Some("it".to_owned())], "{value}");
        }
    }

    #[test]
    fn an_output_that_is_only_passed_on_is_not() {
        for value in [
            r#"local.stage == "prod" ? @.id : null"#,
            r#"{ all = [@.arn], name = upper("x") }"#,
            "try(@.ids[0], null)",
            "element(@.ids, 0)",
            r#"lookup(@, "id", null)"#,
            r#"format("%s/*", @.arn)"#,
            r#"[for it in local.all : "${@.arn}/${it}"]"#,
        ] {
            assert!(as_input(value).is_empty(), "{value}");
        }
    }

    #[test]
    fn what_is_computed_outside_any_one_input_counts_for_the_whole_unit() {
        for text in [
            r#"inputs = merge(local.common, @.env == "prod" ? { size = "big" } : {})"#,
            "inputs = lookup(local.all, @.env, {})",
            r#"inputs = yamldecode(templatefile("a.yaml", { env = @.env }))"#,
            "iam_role = lookup(local.roles, @.env, null)",
        ] {
            assert_eq!(found(text), [None::<String>], "{text}");
        }
    }
}
