//! The tables and keys that need special treatment.

/// The tables whose keys are set by `TFLEET_<TABLE>_<KEY>`.
pub(crate) const TABLES: [&str; 18] = [
    "organization",
    "access",
    "api",
    "telemetry",
    "broker",
    "redis",
    "state",
    "terraform",
    "worker",
    "dispatcher",
    "retention",
    "http",
    "modules",
    "vault",
    "consul",
    "drift",
    "policy",
    "rollout",
];
/// The account keys that have an underscore. Their first word could otherwise be read as the end of
/// the account's name.
pub(crate) const ACCOUNT_KEYS: [&str; 13] = [
    "allow_waivers",
    "allowed_states",
    "assume_role",
    "console_url",
    "disabled_kinds",
    "external_id",
    "large_change_minimum",
    "large_change_percent",
    "mandatory_policies",
    "max_concurrent_runs",
    "permissions_boundary",
    "plan_role",
    "route53_rate",
];
/// The keys of an account's `drift` table.
pub(crate) const DRIFT_KEYS: [&str; 4] = ["repair", "report", "spread", "time_zone"];
/// The keys whose variables hold a list, separated by commas.
pub(crate) const LISTS: [&str; 20] = [
    "accounts",
    "allowed_paths",
    "allowed_senders",
    "allowed_sources",
    "allowed_states",
    "binaries",
    "command",
    "denied_addresses",
    "disabled_kinds",
    "fallback_urls",
    "from",
    "mandatory_policies",
    "protected_labels",
    "read_paths",
    "regions",
    "scopes",
    "sentinels",
    "statuses",
    "units",
    "write_paths",
];

/// The webhook keys that have an underscore.
pub(crate) const WEBHOOK_KEYS: [&str; 5] =
    ["give_up_after", "retry_initial", "retry_max", "secret_file", "url_file"];

/// Settings that name a file or a folder.
pub(crate) const PATHS: [(&str, &str); 11] = [
    ("api", "ca_file"),
    ("broker", "ca_file"),
    ("consul", "ca_file"),
    ("consul", "token_file"),
    ("vault", "ca_file"),
    ("vault", "token_file"),
    ("http", "token_file"),
    ("redis", "ca_file"),
    ("terraform", "binary"),
    ("terraform", "provider_mirror"),
    ("worker", "data_dir"),
];
/// The tables that a service reads only at its start.
pub(crate) const READ_AT_START: [&str; 9] = [
    "broker",
    "redis",
    "state",
    "terraform",
    "worker",
    "dispatcher",
    "retention",
    "http",
    "telemetry",
];

/// The keys that can be given as `KEY_file`. `*` matches any name.
pub(crate) const SECRETS: [&[&str]; 8] = [
    &["broker", "url"],
    &["redis", "url"],
    &["api", "token"],
    &["telemetry", "endpoint"],
    &["access", "oidc", "client_secret"],
    &["access", "proxy", "secret"],
    &["webhooks", "*", "url"],
    &["webhooks", "*", "secret"],
];

/// The keys whose values may be in any letter case.
pub(crate) const KEYWORDS: [&str; 8] =
    ["approval", "deletion", "disabled_kinds", "format", "kind", "kinds", "role", "statuses"];
/// The tables whose keys the user chooses.
pub(crate) const USER_TABLES: [&str; 5] =
    ["cluster_environment", "default_tags", "labels", "steps", "waves"];
