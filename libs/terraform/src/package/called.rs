//! The modules that a package calls from other sources.

use std::fs;
use std::path::PathBuf;

use serde::Deserialize;
use tfleet_schemas::Digest;

use super::files::{DOWNLOADS, MODULES_JSON, digest};
use super::{Package, Reach};
use crate::Error;
use crate::cli::REGISTRIES;
use crate::error::IoContext;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ModulesJson {
    modules: Vec<Installed>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Installed {
    source: String,
    /// It starts at the root module's folder.
    dir: PathBuf,
}

impl Package {
    /// The source of each module that it calls and that is not a part of it.
    pub fn calls(&self) -> Result<Vec<String>, Error> {
        // Terraform writes its own registry's name in front of an address that has none.
        Ok(self.installed()?.iter().map(|it| without_registry(&it.source).to_owned()).collect())
    }

    /// The digest of what terraform can read of those modules, if there are any.
    pub fn digest_of_called(&self) -> Result<Option<Digest>, Error> {
        let (top, called) = (self.root().join(DOWNLOADS), self.reach_of_called()?);
        (!called.is_empty())
            .then(|| digest(&top, |path| called.iter().any(|it| it.uses(&top.join(path)))))
            .transpose()
    }

    /// The text of all the code that runs: its own, and that of every module that it calls.
    pub(crate) fn code(&self) -> Result<String, Error> {
        let files = self.files().canonicalize().at("read", self.folder.path())?;
        let own = Reach::of(&self.root(), true, |it| it.starts_with(&files));
        Ok(self.reach_of_called()?.into_iter().chain([own]).map(|it| it.code).collect())
    }

    fn reach_of_called(&self) -> Result<Vec<Reach>, Error> {
        let root = self.root();
        let top = root.join(DOWNLOADS);
        let reach = |module: &Installed| {
            Reach::of(&root.join(&module.dir), true, |it| it.starts_with(&top))
        };
        Ok(self.installed()?.iter().map(reach).collect())
    }

    fn installed(&self) -> Result<Vec<Installed>, Error> {
        let Ok(listed) = fs::read(self.root().join(MODULES_JSON)) else { return Ok(Vec::new()) };
        let ModulesJson { mut modules } = serde_json::from_slice::<ModulesJson>(&listed)
            .map_err(std::io::Error::from)
            .doing("read modules.json")?;
        modules.retain(|it| !it.source.is_empty() && !it.source.starts_with('.'));
        Ok(modules)
    }
}

fn without_registry(source: &str) -> &str {
    REGISTRIES
        .iter()
        .find_map(|host| source.strip_prefix(host)?.strip_prefix('/'))
        .unwrap_or(source)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::DataDir;

    #[test]
    fn only_what_terraform_can_read_of_a_called_repository_counts() {
        let scratch = tempfile::tempdir().unwrap();
        let data = DataDir::open(scratch.path()).unwrap();
        let package = Package::empty(&data).unwrap();
        let call =
            json!({"Source": "git::https://h/all//app", "Dir": format!("{DOWNLOADS}/m/app")});
        package.write(MODULES_JSON, &json!({"Modules": [call]}).to_string()).unwrap();
        let changes = |file: &str, content: &str| {
            let before = package.digest_of_called().unwrap();
            package.write(&format!("{DOWNLOADS}/m/{file}"), content).unwrap();
            package.digest_of_called().unwrap() != before
        };

        assert!(changes("app/main.tf", r#"module "net" { source = "../net" }"#));
        assert!(changes("net/main.tf", "# called"));
        assert!(changes("app/init.sh", "true"));
        for other in ["README.md", "app/README.md", "app/examples/a/main.tf", "dns/main.tf"] {
            assert!(!changes(other, "# other"), "{other}");
        }
        let code = package.code().unwrap();
        assert_eq!((code.contains("# called"), code.contains("# other")), (true, false));
    }
}
