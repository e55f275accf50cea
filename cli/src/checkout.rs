//! The git checkout that resource files are in.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tfleet_schemas::{CommitId, GitOrigin, Moment};

use crate::args::Files;

/// The top of the checkout that has the first of the files. A job may get its files with no `.git`, so
/// that is else the working folder.
pub(crate) fn top_of(files: &Files) -> Option<PathBuf> {
    let first =
        files.paths.iter().chain(&files.octodns_config).next()?.canonicalize().unwrap_or_default();
    let top = first.ancestors().find(|it| it.join(".git").exists()).map(Path::to_owned);
    top.or_else(|| Path::new(".").canonicalize().ok())
}

/// The commit that has exactly these files. `None` if some have been edited, or there is no git.
pub(crate) fn commit_of(files: &Files) -> Option<GitOrigin> {
    let top = &top_of(files).filter(|it| it.join(".git").exists())?;
    let paths = files.paths.iter().chain(&files.octodns_config);
    let paths: Vec<_> = paths.map(|it| it.canonicalize().ok()).collect::<Option<_>>()?;
    let paths: Vec<_> = paths.iter().map(|it| it.to_str()).collect::<Option<_>>()?;
    let status = ["status", "--porcelain", "--untracked-files=all", "--"];
    git(top, &[&status, &paths[..]].concat()).filter(String::is_empty)?;
    git(top, &[&["ls-files", "--error-unmatch", "--"], &paths[..]].concat())?;
    let head = git(top, &["log", "-1", "--no-show-signature", "--format=%H %cI"])?;
    let (commit, time) = head.trim().split_once(' ')?;
    let count = format!("--max-count={}", GitOrigin::MAX_ANCESTORS);
    let listed = git(top, &["rev-list", "--skip=1", &count, "HEAD"])?;
    // A shallow checkout lists no parents, but its commit still names them.
    let object = git(top, &["cat-file", "commit", "HEAD"]).filter(|_| listed.is_empty());
    let header = object.iter().flat_map(|it| it.lines()).take_while(|it| !it.is_empty());
    let ancestors = listed.lines().chain(header.filter_map(|it| it.strip_prefix("parent ")));
    Some(GitOrigin {
        time: time.parse::<Moment>().ok(),
        ancestors: ancestors.filter_map(|it| it.parse().ok()).collect(),
        ..GitOrigin::at(commit.parse().ok()?)
    })
}

/// Whether the checkout surely does not have `commit` in its history.
pub(crate) fn lacks(files: &Files, commit: &CommitId) -> bool {
    let Some(top) = &top_of(files) else { return false };
    git(top, &["rev-parse", "--is-shallow-repository"]).is_some_and(|it| it.trim() == "false")
        && git(top, &["merge-base", "--is-ancestor", commit.as_str(), "HEAD"]).is_none()
}

fn git(top: &Path, arguments: &[&str]) -> Option<String> {
    let mut git = Command::new("git");
    let output = git.current_dir(top).args(arguments).stdin(Stdio::null()).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}
