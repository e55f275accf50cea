//! The one place that turns an error into a reason code and a decision to try again.
//!
//! It goes by error codes. It never searches a whole message, since messages quote users' text.

use std::io;

use tfleet_schemas::Reason;
use tfleet_terraform::Diagnostic;

use super::failure::Failure;
use crate::guard::NotPermitted;

const ERRORS_QUOTED: usize = 5;

/// A reason, and whether trying again may help.
type Class = (Reason, bool);

const UNAVAILABLE: Class = (Reason::AwsUnavailable, true);
/// The object was absent a moment ago. The next attempt finds out whether this one made it and lost
/// the answer, or something else got there first.
const ALREADY_EXISTS: Class = (Reason::AlreadyExists, true);

/// What an answer of AWS means, whether tfleet or terraform's provider received it.
fn of_aws_answer(status: u16, code: &str) -> Option<Class> {
    Some(match code.trim_end_matches("Exception") {
        _ if status >= 500 || status == 429 => UNAVAILABLE,
        "Throttling"
        | "RequestLimitExceeded"
        | "TooManyRequests"
        | "RequestThrottled"
        | "PriorRequestNotComplete"
        | "ConcurrentModification"
        | "ExpiredToken"
        | "RequestExpired" => UNAVAILABLE,
        // A gateway that has just been shared. If it is gone, the next attempt's look-up says so.
        "InvalidTransitGatewayID.NotFound" => UNAVAILABLE,
        "InvalidClientTokenId"
        | "SignatureDoesNotMatch"
        | "InvalidSignature"
        | "AuthFailure"
        | "UnrecognizedClient"
        | "InvalidAccessKeyId" => (Reason::BadCredentials, false),
        code if code.ends_with("AlreadyExists") || code.contains("Duplicate") => ALREADY_EXISTS,
        _ => return None,
    })
}

/// Terraform gives its own errors no codes, but their summaries are fixed texts.
fn of_diagnostic(Diagnostic { summary, detail, .. }: &Diagnostic) -> Option<Class> {
    const SUMMARIES: [(&str, Class); 5] = [
        ("Plugin did not respond", (Reason::TerraformCrashed, true)),
        ("Plugin error", (Reason::TerraformCrashed, true)),
        ("AWS account ID not allowed", (Reason::WrongAccount, false)),
        ("No valid credential sources found", (Reason::BadCredentials, false)),
        ("Request cancelled", (Reason::TerraformCrashed, true)),
    ];
    // Go ends the text of a failed system call with the name of its error number.
    const DISK_FULL: [&str; 2] = [": no space left on device", ": disk quota exceeded"];

    if let Some((_, class)) = SUMMARIES.iter().find(|(known, _)| summary.starts_with(known)) {
        return Some(*class);
    }
    let lines = summary.lines().chain(detail.lines()).map(|line| line.trim_end_matches(['.', ' ']));
    if lines.clone().any(|line| DISK_FULL.iter().any(|end| line.ends_with(end))) {
        return Some((Reason::DiskFull, true));
    }
    // These errors are a module's own checks, whose text is the user's.
    let is_users = summary.starts_with("Invalid value for") || summary.contains("condition failed");
    lines.filter(|_| !is_users).find_map(of_sdk_error)
}

/// Reads an error of AWS's SDK for Go, as the provider passes it on:
/// `operation error IAM: CreateUser, https response error StatusCode: 400, RequestID: 1, api error Code: text`.
fn of_sdk_error(line: &str) -> Option<Class> {
    let (_, call) = line.split_once("operation error ")?;
    let Some((_, answer)) = call.split_once("response error StatusCode: ") else {
        // There was no answer at all.
        let causes = ["request send failed", "exceeded maximum number of attempts"];
        return call.split(", ").skip(1).any(|part| causes.contains(&part)).then_some(UNAVAILABLE);
    };
    let (status, rest) = answer.split_once(", ")?;
    let is_id = |part: &&str| part.starts_with("RequestID:") || part.starts_with("HostID:");
    let error = rest.split(", ").find(|part| !is_id(part)).unwrap_or_default();
    let code = error.trim_start_matches("api error ").split(':').next().unwrap_or_default();
    match (status.parse().ok()?, code) {
        (0, _) => Some(UNAVAILABLE),
        // Route 53 has this one code for every refused batch.
        (_, "InvalidChangeBatch") if rest.contains("but it already exists") => Some(ALREADY_EXISTS),
        (status, code) => of_aws_answer(status, code),
    }
}

/// Whether a download failed for a reason that may pass, as opposed to a wrong name or key. Neither
/// git nor terraform gives a code for that, but these phrases cannot be part of a source's address.
fn is_outage(message: &str) -> bool {
    const PHRASES: [&str; 9] = [
        "timed out",
        "i/o timeout",
        "handshake timeout",
        "connection refused",
        "connection reset",
        "could not resolve",
        "failed to connect",
        "error: 5",
        "code: 5",
    ];
    PHRASES.iter().any(|phrase| message.to_lowercase().contains(phrase))
}

impl Failure {
    /// AWS has answered one of tfleet's own calls with an error. `otherwise` is the reason for a
    /// code that means no more than a refusal.
    pub(crate) fn of_aws(
        doing: &str,
        otherwise: Reason,
        status: u16,
        code: &str,
        detail: &str,
    ) -> Self {
        let (reason, transient) = of_aws_answer(status, code).unwrap_or((otherwise, false));
        let message = match reason {
            Reason::AwsUnavailable => format!("AWS could not {doing} ({status} {code}: {detail})"),
            Reason::BadCredentials => format!(
                "AWS refused to {doing} ({code}: {detail}): check the credentials and their permissions"
            ),
            _ => format!("AWS refused to {doing} ({code}: {detail})"),
        };
        Self { reason, message, transient }
    }

    pub(crate) fn aws_unreachable(doing: &str) -> Self {
        let message =
            format!("cannot reach AWS to {doing}: check the network and AWS_ENDPOINT_URL");
        Self::transient(Reason::AwsUnavailable, message)
    }

    pub(crate) fn lease_lost() -> Self {
        Self::transient(Reason::LeaseLost, "the run's lease has lapsed")
    }

    /// Of several errors, one that may pass decides, since another attempt may then get further.
    pub(crate) fn of_diagnostics<'a>(errors: impl IntoIterator<Item = &'a Diagnostic>) -> Self {
        let errors = Vec::from_iter(errors);
        let classes = errors.iter().filter_map(|error| of_diagnostic(error));
        let class = classes.min_by_key(|class| (*class == ALREADY_EXISTS, !class.1));
        let (reason, transient) = class.unwrap_or((Reason::TerraformFailed, false));
        let mut lines: Vec<_> =
            errors.iter().take(ERRORS_QUOTED).map(ToString::to_string).collect();
        match errors.len() {
            0 => lines.push("terraform failed and did not say why".to_owned()),
            1..=ERRORS_QUOTED => {}
            count => lines.push(format!("and {} more", count - ERRORS_QUOTED)),
        }
        Self { reason, message: lines.join("\n"), transient }
    }

    fn of_storage(
        error: &dyn std::error::Error,
        kind: Option<io::ErrorKind>,
        transient: bool,
    ) -> Self {
        let reason = match kind {
            Some(io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded) => Reason::DiskFull,
            _ => Reason::StorageFailed,
        };
        Self { reason, message: error.to_string(), transient }
    }
}

impl From<tfleet_bucket::Error> for Failure {
    fn from(error: tfleet_bucket::Error) -> Self {
        Self::of_storage(&error, error.io_kind(), error.is_transient())
    }
}

impl From<tfleet_ledger::Error> for Failure {
    fn from(error: tfleet_ledger::Error) -> Self {
        Self::of_storage(&error, None, true)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::of_storage(&error, Some(error.kind()), true)
    }
}

/// The next attempt plans again, and shows the guard the new change.
impl From<NotPermitted> for Failure {
    fn from(error: NotPermitted) -> Self {
        Self::transient(Reason::TerraformFailed, error.to_string())
    }
}

impl From<tfleet_terraform::Error> for Failure {
    fn from(error: tfleet_terraform::Error) -> Self {
        use tfleet_terraform::Error;
        let message = error.to_string();
        match &error {
            Error::Io { cause, .. } => Self::of_storage(&error, Some(cause.kind()), true),
            Error::State(_) => Self::of_storage(&error, None, false),
            Error::Command { .. } | Error::Provider(_) => {
                Self::transient(Reason::TerraformCrashed, message)
            }
            Error::Fetch(_) => {
                Self { reason: Reason::SourceUnavailable, transient: is_outage(&message), message }
            }
            Error::Registry(_) => Self::transient(Reason::SourceUnavailable, message),
            Error::Interrupted => Self::transient(Reason::Interrupted, message),
            Error::MissingBinary(_) | Error::MissingProvider { .. } | Error::Module(_) => {
                Self::permanent(Reason::TerraformFailed, message)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PERMANENT: Class = (Reason::TerraformFailed, false);

    fn failure(errors: &[(&str, &str)]) -> Failure {
        let error = |(summary, detail): &(&str, &str)| Diagnostic {
            address: None,
            summary: (*summary).to_owned(),
            detail: (*detail).to_owned(),
        };
        Failure::of_diagnostics(&errors.iter().map(error).collect::<Vec<_>>())
    }

    fn class(summary: &str, detail: &str) -> Class {
        let Failure { reason, transient, .. } = failure(&[(summary, detail)]);
        (reason, transient)
    }

    fn answered(status: u16, error: &str) -> String {
        format!(
            "creating IAM User (ann): operation error IAM: CreateUser, https response error \
             StatusCode: {status}, RequestID: 1, {error}"
        )
    }

    #[test]
    fn the_provider_s_errors_are_classified_by_their_codes() {
        for (status, error, expected) in [
            (400, "api error Throttling: Rate exceeded", UNAVAILABLE),
            (503, "HostID: 2, api error SlowDown: Wait", UNAVAILABLE),
            (0, "request send failed, Post \"x\": EOF", UNAVAILABLE),
            (409, "EntityAlreadyExists: User ann exists", ALREADY_EXISTS),
            (400, "api error InvalidPermission.Duplicate: x", ALREADY_EXISTS),
            (403, "api error InvalidClientTokenId: x", (Reason::BadCredentials, false)),
            (403, "api error AccessDenied: not for the user throttling", PERMANENT),
            (400, "api error ValidationError: \"already exists\", Throttling: x", PERMANENT),
        ] {
            assert_eq!(class(&answered(status, error), ""), expected, "{error}");
        }
    }

    #[test]
    fn users_text_in_an_error_decides_nothing() {
        let quoted = answered(400, "api error Throttling: x");
        for (summary, detail) in [
            ("Invalid value for variable", "throttling_limit must be positive"),
            ("Invalid value for variable", &quoted),
            ("Resource precondition failed", "the bucket already exists, statuscode: 500"),
            ("Unsupported argument", "plugin did not respond, and no space left on device here"),
        ] {
            assert_eq!(class(summary, detail), PERMANENT, "{detail}");
        }
    }

    #[test]
    fn a_full_disk_is_known_by_its_error_number() {
        let full = (Reason::DiskFull, true);
        assert_eq!(
            class("Failed to write plan file", "write plan: no space left on device."),
            full
        );
        assert_eq!(Failure::from(io::Error::from(io::ErrorKind::StorageFull)).reason, full.0);
        let quoted = io::Error::other("the file \"no space left on device\" is missing");
        assert_eq!(Failure::from(quoted).reason, Reason::StorageFailed);
    }

    #[test]
    fn a_refusal_of_tfleet_s_own_call_blames_the_credentials_only_if_its_code_does() {
        let reason =
            |status, code| Failure::of_aws("x", Reason::AwsRefused, status, code, "").reason;
        assert_eq!(reason(403, "AccessDenied"), Reason::AwsRefused);
        assert_eq!(reason(400, "InvalidParameterValue"), Reason::AwsRefused);
        assert_eq!(reason(401, "AuthFailure"), Reason::BadCredentials);
        assert_eq!(reason(400, "ThrottlingException"), Reason::AwsUnavailable);
    }

    #[test]
    fn a_source_s_name_is_no_outage() {
        assert!(!is_outage("repository 'https://git.example.org/timeout.git' not found"));
        assert!(is_outage("dial tcp 192.0.2.1:443: i/o timeout"));
    }

    #[test]
    fn a_message_quotes_the_first_errors_and_counts_the_rest() {
        let errors = ["a", "b", "c", "d", "e", "f", "g"].map(|summary| (summary, ""));
        assert_eq!(failure(&errors).message, "a\nb\nc\nd\ne\nand 2 more");
    }
}
