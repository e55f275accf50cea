//! The files that confined code can use, as a Landlock ruleset.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use landlock::{
    ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError, Scope,
    path_beneath_rules,
};

use crate::{Kernel, Policy};

/// Not all of `/etc`, which has keys, nor of `/proc`, which has other runs' command lines.
#[rustfmt::skip]
const SYSTEM: &[&str] = &[
    "/bin", "/lib", "/lib32", "/lib64", "/nix/store", "/sbin", "/usr",
    // The loader, the C library and interpreters.
    "/etc/alternatives", "/etc/group", "/etc/ld.so.cache", "/etc/ld.so.conf", "/etc/ld.so.conf.d",
    "/etc/locale.alias", "/etc/localtime", "/etc/mime.types", "/etc/os-release", "/etc/passwd",
    "/etc/perl", "/etc/timezone",
    // Names.
    "/etc/gai.conf", "/etc/host.conf", "/etc/hostname", "/etc/hosts", "/etc/nsswitch.conf",
    "/etc/protocols", "/etc/resolv.conf", "/etc/services",
    // Whom to trust.
    "/etc/ca-certificates", "/etc/crypto-policies", "/etc/pki/ca-trust", "/etc/pki/tls/certs",
    "/etc/pki/tls/openssl.cnf", "/etc/ssh/ssh_config", "/etc/ssh/ssh_config.d",
    "/etc/ssh/ssh_known_hosts", "/etc/ssl/cert.pem", "/etc/ssl/certs", "/etc/ssl/openssl.cnf",
    // The machine's size.
    "/proc/cpuinfo", "/proc/filesystems", "/proc/loadavg", "/proc/meminfo", "/proc/stat",
    "/proc/sys/net/core/somaxconn", "/proc/version", "/sys/devices/system/cpu", "/sys/fs/cgroup",
];
const DEVICES: [&str; 5] = ["/dev/full", "/dev/null", "/dev/random", "/dev/urandom", "/dev/zero"];

pub(crate) fn ruleset(policy: &Policy, kernel: Kernel) -> io::Result<OwnedFd> {
    let abi = ABI::from(kernel.landlock.min(6).cast_signed());
    let hidden = resolved(&policy.hidden);
    let visible = |paths: Vec<PathBuf>| {
        Vec::from_iter(resolved(&paths).iter().flat_map(|path| without(path, &hidden)))
    };
    let readable = visible(system().chain(policy.readable.iter().cloned()).collect());
    let writable = visible([&policy.writable[..], &DEVICES.map(PathBuf::from)].concat());

    let build = || {
        let mut ruleset = Ruleset::default().handle_access(AccessFs::from_all(abi))?;
        if kernel.limits_signals() {
            ruleset = ruleset.scope(Scope::from_all(abi))?;
        }
        let ruleset = ruleset.create()?;
        let ruleset = ruleset.add_rules(path_beneath_rules(readable, AccessFs::from_read(abi)))?;
        ruleset.add_rules(path_beneath_rules(writable, AccessFs::from_all(abi)))
    };
    let ruleset: Option<OwnedFd> = build().map_err(io::Error::other::<RulesetError>)?.into();
    ruleset.ok_or_else(|| io::ErrorKind::Unsupported.into())
}

/// Those of `paths` that exist, with links resolved.
pub(crate) fn resolved(paths: &[PathBuf]) -> Vec<PathBuf> {
    paths.iter().filter_map(|path| path.canonicalize().ok()).collect()
}

/// The system's files, and each folder on the `PATH` with the libraries beside it.
fn system() -> impl Iterator<Item = PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let programs = Vec::from_iter(env::split_paths(&path).filter(|it| it.is_absolute()));
    let beside = |bin: &PathBuf| ["lib", "lib64", "pyvenv.cfg"].map(|it| bin.with_file_name(it));
    let programs = programs.into_iter().flat_map(move |bin| beside(&bin).into_iter().chain([bin]));
    // Debian's Python reads a file of its own there at every start.
    let is_python = |path: &PathBuf| path.to_string_lossy().starts_with("/etc/python3");
    let pythons = entries(Path::new("/etc")).filter(is_python);
    SYSTEM.iter().map(PathBuf::from).chain(programs).chain(pythons)
}

/// Landlock can only allow. So a folder with something hidden in it is allowed entry by entry.
fn without(path: &Path, hidden: &[PathBuf]) -> Vec<PathBuf> {
    if hidden.iter().any(|it| it == path) {
        Vec::new()
    } else if hidden.iter().any(|it| it.starts_with(path)) {
        // A rule for a link would be a rule for its target.
        let own = entries(path).filter(|entry| !entry.is_symlink());
        own.flat_map(|entry| without(&entry, hidden)).collect()
    } else {
        vec![path.to_owned()]
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
