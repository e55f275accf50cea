//! The list of commands in `tfleet --help`, by task.

use clap::Command;

/// A command that no group names is listed in the last.
const GROUPS: [(&str, &[&str]); 7] = [
    ("Prepare files", &["validate", "render", "convert", "export"]),
    ("Make a change", &["submit", "run", "ci", "delete", "retire-key", "undo"]),
    ("Review a change", &["plan", "approve", "reject", "rollout", "override"]),
    (
        "Look things up",
        &["status", "find", "get", "history", "logs", "outcome", "credentials", "dashboard"],
    ),
    ("Stop and repair", &["pause", "resume", "cancel", "retry", "reconcile"]),
    (
        "Modules and clusters",
        &["output", "show", "graph", "inventory", "refresh", "rollback", "import", "replace"],
    ),
    ("Run a fleet", &["dispatcher", "worker", "doctor"]),
];

pub(super) fn grouped(command: Command) -> Command {
    let listed = Vec::from_iter(command.get_subcommands().filter(|it| !it.is_hide_set()));
    let width = listed.iter().map(|it| it.get_name().len()).max().unwrap_or(0);
    let styles = command.get_styles();
    let (header, literal) = (styles.get_header(), styles.get_literal());
    let place = |name: &str| {
        let found = |(group, (_, names)): (usize, &(_, &[&str]))| {
            Some((group, names.iter().position(|it| *it == name)?))
        };
        GROUPS.iter().enumerate().find_map(found).unwrap_or((GROUPS.len() - 1, usize::MAX))
    };
    let mut placed = Vec::from_iter(listed.iter().map(|it| (place(it.get_name()), it)));
    placed.sort_by_key(|(place, _)| *place);
    let mut list = String::new();
    for group in placed.chunk_by(|one, next| one.0.0 == next.0.0) {
        list += &format!("{header}{}:{header:#}\n", GROUPS[group[0].0.0].0);
        for (_, it) in group {
            let about = it.get_about().map(ToString::to_string).unwrap_or_default();
            list += &format!("  {literal}{:width$}{literal:#}  {about}\n", it.get_name());
        }
        list += "\n";
    }
    let template = format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{list}{header}Options:{header:#}\n{{options}}{{after-help}}"
    );
    command.help_template(template)
}
