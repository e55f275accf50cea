//! An error in brief.

/// What the AWS SDK puts between the call and the error's code.
const BEFORE_CODE: [&str; 2] = ["api error ", "RequestID: "];

/// One line of an error, with its cause in front. The provider names the object, the call, the HTTP
/// status and the request's id before it gives AWS's own code and message.
pub fn cause_first(line: &str) -> String {
    let Some((context, call)) = line.split_once("operation error ") else { return line.to_owned() };
    let cause = match BEFORE_CODE.map(|marker| call.split_once(marker)) {
        [Some((_, cause)), _] => Some(cause),
        [_, Some((_, rest))] => rest.split_once(", ").map(|(_, cause)| cause),
        _ => None,
    };
    match (cause, context.trim_end_matches([':', ' '])) {
        (Some(cause), "") => cause.to_owned(),
        (Some(cause), context) => format!("{cause} ({context})"),
        (None, _) => line.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_code_and_the_message_come_before_the_call() {
        let call = "creating IAM User (ann): operation error IAM: CreateUser, https response error StatusCode: 403, RequestID: 7a62, ";
        for rest in ["api error AccessDenied: not you", "AccessDenied: not you"] {
            assert_eq!(
                cause_first(&format!("{call}{rest}")),
                "AccessDenied: not you (creating IAM User (ann))"
            );
        }
        assert_eq!(
            cause_first("main.tf:3: Unsupported argument"),
            "main.tf:3: Unsupported argument"
        );
    }
}
