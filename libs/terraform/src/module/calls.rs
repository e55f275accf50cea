//! Installs the modules that a module calls, each only once its source has been admitted.
//!
//! `terraform get` would download them all first, with the hosts' keys.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path, PathBuf};

use serde_json::json;
use tfleet_schemas::Source;

use super::fetch::{Download, Fetcher};
use crate::Error;
use crate::error::IoContext;
use crate::package::{Call, DOWNLOADS, MODULES_JSON, Outline, Package};

const MAX_CALLS: usize = 2000;
const MAX_DEPTH: usize = 20;

impl Fetcher<'_> {
    /// Installs what a package calls, at any depth. `admit` is asked before each download.
    pub async fn complete<E: From<Error>>(
        &self,
        package: &Package,
        admit: impl Fn(&str) -> Result<Source, E>,
    ) -> Result<(), E> {
        let refuse = |why: String| Err(Error::Module(why).into());
        if !package.has_code() {
            return refuse("the module has no .tf file".to_owned());
        }
        let root = package.root();
        let mut downloads = BTreeMap::<Call, Download>::new();
        let mut installed = vec![json!({"Key": "", "Source": "", "Dir": "."})];
        let mut callers = vec![(Vec::new(), PathBuf::new())];
        while let Some((parents, folder)) = callers.pop() {
            for (name, call) in Outline::of(&root.join(&folder), self.cli.is_opentofu()).calls {
                let names = [&parents[..], std::slice::from_ref(&name)].concat();
                let (key, mut version) = (names.join("."), None);
                let is_name = name.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-');
                let Some(source) = call.source.clone().filter(|_| is_name && !name.is_empty())
                else {
                    return refuse(format!(
                        "the module {key:?} needs a plain name, and a source that uses no variable"
                    ));
                };
                if installed.len() > MAX_CALLS || names.len() > MAX_DEPTH {
                    return refuse(format!(
                        "the module has over {MAX_CALLS} calls, or nests them over {MAX_DEPTH} deep"
                    ));
                }
                let own = if source.starts_with("./") || source.starts_with("../") {
                    let own = clean(&folder.join(&source));
                    package.require_inside(&own, &source)?;
                    own
                } else {
                    if !downloads.contains_key(&call) {
                        let download =
                            self.download(&admit(&source)?, call.version.as_deref()).await?;
                        downloads.insert(call.clone(), download);
                    }
                    let (download, place) = (&downloads[&call], Path::new(DOWNLOADS).join(&key));
                    version.clone_from(&download.version);
                    place.join(package.add_called(self.data, &download.package, &place)?)
                };
                installed
                    .push(json!({"Key": key, "Source": source, "Version": version, "Dir": own}));
                callers.push((names, own));
            }
        }
        if installed.len() > 1 {
            let write = || {
                fs::create_dir_all(root.join(DOWNLOADS))?;
                fs::write(root.join(MODULES_JSON), json!({"Modules": installed}).to_string())
            };
            write().at("write in", &root)?;
        }
        Ok(())
    }
}

/// The path as terraform writes it, which is what `path.module` gives.
fn clean(path: &Path) -> PathBuf {
    let mut cleaned = PathBuf::new();
    for part in path.components().filter(|part| *part != Component::CurDir) {
        match (part, cleaned.file_name()) {
            (Component::ParentDir, Some(_)) => _ = cleaned.pop(),
            _ => cleaned.push(part),
        }
    }
    if cleaned.as_os_str().is_empty() { ".".into() } else { cleaned }
}
