//! How errors and results name a scope.

use tfleet_schemas::Scope;

pub(crate) fn scope_name(scope: &Scope) -> String {
    if *scope == Scope::Fleet { "the fleet".to_owned() } else { scope.to_string() }
}
