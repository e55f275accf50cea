//! Tells from their paths which of a root's variable files go with a backend file or a workspace.

use std::collections::BTreeSet;

/// The words of a path that say nothing of which environment it is for.
const FILLERS: [&str; 9] =
    ["backend", "conf", "config", "hcl", "json", "s3", "terraform", "tfbackend", "tfvars"];

/// The words of a path within its root.
pub(super) fn words(path: &str) -> Vec<&str> {
    let all = path.split(['/', '.']);
    let all = all.map(|it| it.trim_start_matches("backend-").trim_end_matches("-backend"));
    all.filter(|it| !FILLERS.contains(it)).collect()
}

/// The last word, such as the `prod` of `env/prod.s3.tfbackend`, `backend-prod.hcl` and
/// `prod/terraform.tfvars`. Before it come those that tell the path from others with that last word.
pub(super) fn environment_of<'a>(path: &'a str, all: &[String]) -> Vec<&'a str> {
    let mut own = words(path);
    let Some(last) = own.pop() else { return own };
    let others = all.iter().map(|it| words(it)).filter(|it| it.last() == Some(&last));
    let others = Vec::from_iter(others);
    own.retain(|word| others.iter().any(|it| !it.contains(word)));
    own.push(last);
    own
}

/// The words that name one state, and those that name only the root's others.
pub(super) struct Names<'a> {
    pub(super) own: BTreeSet<&'a str>,
    pub(super) others: BTreeSet<&'a str>,
}

impl Names<'_> {
    /// `all` are the root's variable files.
    pub(super) fn is_own(&self, path: &str, all: &[String]) -> bool {
        let environment = environment_of(path, all);
        !(environment.is_empty() || self.is_foreign(path))
            && environment.iter().all(|it| self.own.contains(it))
    }

    pub(super) fn is_foreign(&self, path: &str) -> bool {
        words(path).iter().any(|it| self.others.contains(it) && !self.own.contains(it))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The variable files that go with the first of `backends`.
    fn chosen(backends: &str, files: &str) -> String {
        let all = Vec::from_iter(files.split(' ').map(str::to_owned));
        let own = words(backends.split(' ').next().unwrap()).into_iter().collect();
        let names = Names { own, others: backends.split(' ').flat_map(words).collect() };
        Vec::from_iter(files.split(' ').filter(|it| names.is_own(it, &all))).join(" ")
    }

    #[test]
    fn a_state_gets_no_other_environment_s_variables() {
        let nested = "env/prod/eu.tfbackend env/dev/eu.tfbackend";
        for (backends, files, expected) in [
            (
                "backends/prod.hcl backends/dev.hcl",
                "vars/prod.tfvars vars/dev.tfvars",
                "vars/prod.tfvars",
            ),
            ("backend-prod.hcl", "prod/terraform.tfvars common.tfvars", "prod/terraform.tfvars"),
            (nested, "env/dev/eu.tfvars env/prod/eu.tfvars env/qa/eu.tfvars", "env/prod/eu.tfvars"),
            (nested, "dev.eu.tfvars prod.eu.tfvars", "prod.eu.tfvars"),
            (nested, "env/dev/eu.tfvars", ""),
        ] {
            assert_eq!(chosen(backends, files), expected, "{files}");
        }
    }
}
