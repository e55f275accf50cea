//! A module's source, and whether an allowed prefix covers it.
//!
//! Terraform gets the canonical form that was compared, never the text that was typed.

use std::path::{Component, Path, PathBuf};

use crate::text::text_type;

const ARCHIVES: [&str; 7] = [".zip", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz"];

const S3: &str = "s3::";
/// Terragrunt's spelling of a registry's address.
const TFR: &str = "tfr://";

text_type! {
    /// A git URL, a registry's address, an archive's URL or a folder, as terraform spells them.
    Source, |text| {
        let parts = Parts::of(text).and_then(Parts::complete);
        parts.map(|it| it.to_string()).map_err(|why| format!("the source cannot be used: {why}"))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum SourceType {
    Git,
    Archive,
    Folder,
    Registry,
}

#[derive(Debug, PartialEq)]
struct Parts {
    source_type: SourceType,
    /// As in `git::ssh://`.
    scheme: String,
    user: Option<String>,
    host: String,
    path: Vec<String>,
    /// What follows `//`: the module's folder within its package.
    inner: Vec<String>,
    query: Option<String>,
}

impl Source {
    /// Whether the source is under a prefix, by whole segments. An invalid prefix covers nothing.
    pub fn is_under(&self, prefix: &str) -> bool {
        let (Ok(own), Ok(prefix)) = (Parts::of(&self.0), Parts::of(prefix)) else { return false };
        (own.source_type, &own.scheme, &own.host)
            == (prefix.source_type, &prefix.scheme, &prefix.host)
            && !(prefix.host.is_empty()
                && prefix.path.is_empty()
                && own.source_type == SourceType::Registry)
            && own.segments().starts_with(&prefix.segments())
            && (prefix.query.is_none() || prefix.query == own.query)
    }

    /// Makes a folder that is relative to `base` absolute, without following any link.
    pub fn absolute(relative: &str, base: &Path) -> String {
        let (package, inner) = relative.split_at(relative.find("//").unwrap_or(relative.len()));
        let mut path = PathBuf::new();
        for part in base.join(package).components() {
            if part == Component::ParentDir { _ = path.pop() } else { path.push(part) }
        }
        format!("{}{inner}", path.display())
    }

    /// It is fetched with AWS credentials.
    pub fn is_in_s3(&self) -> bool {
        self.0.starts_with(S3)
    }

    pub fn is_registry(&self) -> bool {
        Parts::of(&self.0).is_ok_and(|parts| parts.source_type == SourceType::Registry)
    }

    /// For a folder: its package, and the module's folder within that.
    pub fn folder(&self) -> Option<(&str, &str)> {
        self.0.starts_with('/').then(|| self.0.split_once("//").unwrap_or((&self.0, "")))
    }
}

impl Parts {
    /// Parses a source, or a prefix of one. No error quotes the text, which may hold a password.
    fn of(text: &str) -> Result<Self, &'static str> {
        let text = text.trim();
        if text.contains(|c: char| c.is_control() || "\\#*".contains(c)) {
            return Err("it has a control character or one of \\#*");
        }
        let (location, query) = text.split_once('?').map_or((text, None), |(a, b)| (a, Some(b)));
        let query = query.filter(|_| version_in(text).is_none());
        let (source_type, scheme, rest) = type_of(location)?;
        let (authority, path) = rest.split_once('/').unwrap_or((&rest, ""));
        let (authority, path) = match source_type {
            SourceType::Registry if !authority.contains(['.', ':']) => ("", rest.as_str()),
            _ => (authority, path),
        };
        let (user, host) =
            authority.rsplit_once('@').map_or((None, authority), |(a, b)| (Some(a), b));
        if user.is_some_and(|user| scheme != "git::ssh://" || !is_word(user, "._-")) {
            return Err("it has a user or a password in it: those go in [modules.hosts]");
        }
        let is_local = source_type == SourceType::Folder || scheme == "git::file://";
        let is_valid = if host.is_empty() {
            is_local || source_type == SourceType::Registry
        } else {
            !is_local
        };
        if !is_valid || !(host.is_empty() || is_word(host, ".-:[]")) {
            return Err("its host is missing or malformed");
        }
        let (path, inner) = path.split_once("//").unwrap_or((path, ""));
        let inner = if inner == "." { "" } else { inner.strip_prefix("./").unwrap_or(inner) };
        Ok(Self {
            source_type,
            scheme,
            user: user.map(str::to_owned),
            host: host.to_ascii_lowercase(),
            path: segments(path, source_type)?,
            inner: segments(inner, source_type)?,
            query: query.map(str::to_owned),
        })
    }

    fn complete(self) -> Result<Self, &'static str> {
        let options: &[&str] = match self.source_type {
            SourceType::Git => &["ref", "depth"],
            SourceType::Archive if self.scheme.starts_with(S3) => {
                &["archive", "checksum", "region", "version"]
            }
            SourceType::Archive => &["archive", "checksum"],
            SourceType::Folder | SourceType::Registry => &[],
        };
        let given: Vec<_> = self.query.iter().flat_map(|query| query.split('&')).collect();
        let is_known = |option: &&str| {
            option.split_once('=').is_some_and(|(name, value)| {
                let value = ["%2F", "%2f", "%40", "%2B", "%2b"]
                    .iter()
                    .fold(value.to_owned(), |it, code| it.replace(code, "/"));
                options.contains(&name) && is_word(&value, "._-/+:@") && !value.contains("..")
            })
        };
        let is_archive = self.scheme.starts_with(S3)
            || given.iter().any(|option| option.starts_with("archive="))
            || self.path.last().is_some_and(|name| ARCHIVES.iter().any(|it| name.ends_with(it)));
        let is_address = self.path.len() == 3 && self.path.iter().all(|it| is_word(it, "_-"));
        Err(match self.source_type {
            _ if !given.iter().all(is_known) => {
                "git takes only ?ref= and depth=, and an archive ?archive= and checksum="
            }
            _ if self.path.is_empty() => "it has no path",
            // It is stored as that text, which has to name the same source when it is read again.
            _ if !Self::of(&self.to_string()).is_ok_and(|again| again == self) => {
                "its path ends with white space, or has `://` in it"
            }
            SourceType::Archive if !is_archive => {
                "a URL must start with git::, or end with an archive's extension such as .zip"
            }
            SourceType::Registry
                if !is_address || ["github.com", "bitbucket.org"].contains(&&*self.host) =>
            {
                "expected a URL, an absolute path or a registry's NAMESPACE/NAME/PROVIDER"
            }
            _ => return Ok(self),
        })
    }

    /// A repository is the same with `.git` and without.
    fn segments(&self) -> Vec<&str> {
        let mut all: Vec<_> = self.path.iter().map(String::as_str).collect();
        if let (SourceType::Git, Some(last)) = (self.source_type, all.last_mut()) {
            *last = last.strip_suffix(".git").unwrap_or(last);
        }
        all.extend((!self.inner.is_empty()).then_some("/"));
        all.extend(self.inner.iter().map(String::as_str));
        all
    }
}

impl std::fmt::Display for Parts {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let user = self.user.as_ref().map(|user| format!("{user}@")).unwrap_or_default();
        let slash =
            if self.source_type == SourceType::Registry && self.host.is_empty() { "" } else { "/" };
        write!(f, "{}{user}{}{slash}{}", self.scheme, self.host, self.path.join("/"))?;
        if !self.inner.is_empty() {
            write!(f, "//{}", self.inner.join("/"))?;
        }
        self.query.iter().try_for_each(|query| write!(f, "?{query}"))
    }
}

/// The version in `tfr:///acme/vpc/aws?version=5.0.0`.
pub(super) fn version_in(source: &str) -> Option<&str> {
    let (_, version) = source.trim().strip_prefix(TFR)?.split_once("?version=")?;
    Some(version).filter(|it| {
        !it.is_empty() && it.chars().all(|c| c.is_ascii_alphanumeric() || ".-+".contains(c))
    })
}

/// Returns the source's type, its scheme, and `host/path`.
fn type_of(location: &str) -> Result<(SourceType, String, String), &'static str> {
    let (is_git, url) = location.strip_prefix("git::").map_or((false, location), |url| (true, url));
    let git = |scheme: &str, rest| Ok((SourceType::Git, format!("git::{scheme}://"), rest));
    let Some((scheme, rest)) = url.split_once("://") else {
        return match url.split_once(':') {
            _ if url.starts_with('/') && is_git => git("file", url.to_owned()),
            _ if url.starts_with('/') => Ok((SourceType::Folder, String::new(), url.to_owned())),
            _ if url.starts_with('.') => Err("in an event, a folder's path must be absolute"),
            Some((host, path)) if host.contains('@') => {
                git("ssh", format!("{host}/{}", path.trim_start_matches('/')))
            }
            // What follows the owner and the repository is a folder in it.
            _ if ["github.com/", "bitbucket.org/"].iter().any(|it| url.starts_with(it)) => {
                let folder = url
                    .match_indices('/')
                    .nth(2)
                    .filter(|(at, _)| !url.contains("//") && at + 1 < url.len());
                git(
                    "https",
                    folder
                        .map_or(url.to_owned(), |(at, _)| format!("{}/{}", &url[..at], &url[at..])),
                )
            }
            _ => Ok((SourceType::Registry, String::new(), location.to_owned())),
        };
    };
    match (is_git, scheme.to_ascii_lowercase().as_str()) {
        (true, scheme @ ("https" | "http" | "ssh" | "file")) => git(scheme, rest.to_owned()),
        (false, "file") => Ok((SourceType::Folder, String::new(), rest.to_owned())),
        (false, "tfr") => {
            Ok((SourceType::Registry, String::new(), rest.trim_start_matches('/').to_owned()))
        }
        (false, web @ ("https" | "http" | "s3::https" | "s3::http")) => {
            Ok((SourceType::Archive, format!("{web}://"), rest.into()))
        }
        _ => Err(
            "its scheme must be one of git::https, git::ssh, git::http, git::file, https, http, s3::https, tfr, file",
        ),
    }
}

fn segments(path: &str, source_type: SourceType) -> Result<Vec<String>, &'static str> {
    let path = path.strip_suffix('/').unwrap_or(path);
    // A server may decode `%2e%2e`, or take `..;` for `..`.
    let is_valid = |part: &str| {
        let is_plain =
            source_type == SourceType::Folder || !part.replace("%20", "").contains(['%', ';', ' ']);
        is_plain && !part.chars().all(|c| c == '.')
    };
    let parts = path.split('/').filter(|_| !path.is_empty());
    let parts = parts.map(|part| is_valid(part).then(|| part.to_owned()));
    parts.collect::<Option<_>>().ok_or(
        "its path has `..`, `.`, an empty segment, a `;`, a space, or an escape other than `%20`",
    )
}

fn is_word(text: &str, others: &str) -> bool {
    !text.is_empty()
        && !text.starts_with('-')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_allowed(source: &str, prefix: &str) -> bool {
        source.parse::<Source>().is_ok_and(|source| source.is_under(prefix))
    }

    #[test]
    fn each_spelling_becomes_the_one_that_is_fetched() {
        for (typed, kept) in [
            (
                "git@Git.example.org:infra/app.git?ref=v3",
                "git::ssh://git@git.example.org/infra/app.git?ref=v3",
            ),
            ("github.com/acme/net//vpc", "git::https://github.com/acme/net//vpc"),
            ("github.com/acme/mods/vpc?ref=v1", "git::https://github.com/acme/mods//vpc?ref=v1"),
            ("bitbucket.org/acme/mods", "git::https://bitbucket.org/acme/mods"),
            (
                "git::https://g.example.org/all.git//.?ref=net@1.2",
                "git::https://g.example.org/all.git?ref=net@1.2",
            ),
            (
                "git::https://g.example.org/Our%20Project/_git/all?ref=a%2Fb",
                "git::https://g.example.org/Our%20Project/_git/all?ref=a%2Fb",
            ),
            (
                "s3::https://s3.example.org/bucket/net.zip",
                "s3::https://s3.example.org/bucket/net.zip",
            ),
            ("tfr:///acme/vpc/aws//a?version=5.0.0", "acme/vpc/aws//a"),
            ("git::file:///srv/repo?ref=a/b", "git::file:///srv/repo?ref=a/b"),
            ("file:///srv/modules/app/", "/srv/modules/app"),
            (" acme/vpc/aws ", "acme/vpc/aws"),
            (
                "registry.example.org:8443/acme/vpc/aws//a",
                "registry.example.org:8443/acme/vpc/aws//a",
            ),
            ("HTTPS://files.example.org/app.tar.gz", "https://files.example.org/app.tar.gz"),
        ] {
            assert_eq!(typed.parse::<Source>().unwrap().as_str(), kept);
            assert_eq!(kept.parse::<Source>().unwrap().as_str(), kept);
        }
    }

    #[test]
    fn a_prefix_covers_what_lies_under_it() {
        for (source, prefix) in [
            ("git::https://git.example.org/infra/app.git?ref=v3", "git::https://git.example.org"),
            (
                "git::https://git.example.org/infra/app.git//a",
                "git::https://GIT.example.org/infra/",
            ),
            (
                "git::https://git.example.org/infra/app.git",
                "git::https://git.example.org/infra/app",
            ),
            ("git::ssh://git@git.example.org/infra/app", "git@git.example.org:infra"),
            ("/srv/modules/app", "/srv/modules"),
            ("/srv/modules/app", "/"),
            ("acme/vpc/aws", "acme/"),
        ] {
            assert!(is_allowed(source, prefix), "{source} under {prefix}");
        }
    }

    #[test]
    fn dot_segments_and_similar_names_do_not_match_a_prefix() {
        for source in [
            "git::https://git.example.org/infra/../other/app.git",
            "git::https://git.example.org/infra/%2e%2e/other/app.git",
            "git::https://git.example.org/infra/..;/other/app.git",
            "git::https://git.example.org/infra/app.git//../..",
            "git::https://git.example.org/infra-forks/app.git",
            "git::https://git.example.org/infra.git/x",
            "git::https://git.example.org.example.net/infra/app.git",
            "git::https://git.example.org:8443/infra/app.git",
            "git::https://git.example.org@example.net/infra/app.git",
            "git::https://example.net#@git.example.org/infra/app.git",
            "git::https://example.net\\@git.example.org/infra/app.git",
            "git::http://git.example.org/infra/app.git",
            "git::https://git.example.org/infra/app.git?ref=--upload-pack=x",
            "git::https://git.example.org/infra/app.git?sshkey=abc",
            "hg::https://git.example.org/infra/app",
            "https://git.example.org/infra/app.zip",
        ] {
            assert!(!is_allowed(source, "git::https://git.example.org/infra"), "{source}");
        }
        for source in ["/srv/modules/../secrets", "/srv/modules-old/app", "/srv/modules//../x"] {
            assert!(!is_allowed(source, "/srv/modules"), "{source}");
        }
        assert!(!is_allowed("example.net/acme/vpc/aws", "acme"));
        assert!(!is_allowed("acme/vpc/aws", ""));
        assert!(!is_allowed(
            "git::https://g.example.org/a?ref=v4",
            "git::https://g.example.org/a?ref=v3"
        ));
    }

    #[test]
    fn a_password_in_a_source_is_refused_and_not_repeated() {
        let refusal = "git::https://ci:hunter2@git.example.org/a".parse::<Source>().unwrap_err();
        assert!(refusal.to_string().contains("[modules.hosts]"));
        assert!(!refusal.to_string().contains("hunter2"));
    }
}
