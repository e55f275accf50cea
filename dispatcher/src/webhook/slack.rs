//! A result as a message for Slack's incoming webhooks, and for compatible chat services.

use serde_json::{Value, json};
use tfleet_schemas::{Outcome, StackResult};

const MESSAGE_CHARS: usize = 1000;

/// With a `public_url`, a held plan is linked to its page in the dashboard.
pub(super) fn message(
    StackResult { stack, outcome, .. }: &StackResult,
    public_url: Option<&str>,
) -> Value {
    let Outcome { verdict, report } = outcome;
    let mut text = format!("*{}* `{stack}`: {}", verdict.status, report.changes);
    if !verdict.message.is_empty() {
        text += &format!("\n```{}```", literal(&verdict.message));
    }
    if let Some(plan) = &verdict.plan_id {
        text += &match public_url {
            Some(public_url) => format!("\n<{public_url}/#/plans/{plan}|Review the plan>"),
            None => format!("\n`tfleet plan {plan}`"),
        };
    }
    json!({"text": text})
}

/// Escapes text, so that it cannot mention anyone, form a link or end its code block.
fn literal(text: &str) -> String {
    let text: String = text.chars().take(MESSAGE_CHARS).collect();
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('`', "'")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_user_s_text_stays_text() {
        assert_eq!(super::literal("```<!channel> & co"), "'''&lt;!channel&gt; &amp; co");
    }
}
