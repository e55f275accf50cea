//! Runs a step that follows an apply: a command, or an HTTP call.

use std::collections::BTreeMap;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use tfleet_http::Server;
use tfleet_schemas::{Redactor, StackRef};
use tfleet_terraform::{Environment, ExitKind, ExternalCommand, read_secret};
use tokio_util::sync::CancellationToken;

use crate::guard::Permitted;
use crate::settings::Step;

/// The apply that a step follows.
pub(super) struct HookContext<'a> {
    pub(super) stack: &'a StackRef,
    /// Each with whether it is sensitive.
    pub(super) outputs: &'a BTreeMap<String, (Value, bool)>,
    /// The account's credentials.
    pub(super) credentials: Environment,
    pub(super) redactor: &'a Redactor,
    pub(super) interrupt: &'a CancellationToken,
}

type Outputs<'a> = BTreeMap<&'a str, &'a Value>;

/// The error says why it failed, and has no secret in it.
pub(super) async fn run(
    step: &Step,
    _: &Permitted,
    context: HookContext<'_>,
) -> Result<(), String> {
    let given = context.outputs.iter();
    let given =
        given.filter(|(name, (_, secret))| !secret || step.sensitive_outputs.contains(name));
    let outputs: Outputs = given.map(|(name, (value, _))| (name.as_str(), value)).collect();
    let StackRef { account, stack } = context.stack;
    let input = json!({"account": account, "stack": stack, "outputs": outputs});
    match &step.url {
        Some(url) => call(step, url, &outputs, input).await,
        None => execute(step, &input, context).await,
    }
}

async fn execute(step: &Step, input: &Value, context: HookContext<'_>) -> Result<(), String> {
    let HookContext { credentials, redactor, interrupt, .. } = context;
    let mut environment = credentials;
    for (name, value) in step.inherit.iter().filter_map(|it| Some((it, std::env::var(it).ok()?))) {
        redactor.learn_text(&value);
        environment = environment.with(name, value);
    }
    let Step { command, folder, timeout, .. } = step;
    let external = ExternalCommand { command, folder, environment, timeout: *timeout };
    match external.run(input, interrupt, redactor).await {
        Ok((ExitKind::Succeeded, _)) => Ok(()),
        Ok((ExitKind::TimedOut, _)) => Err("it did not finish within its timeout".to_owned()),
        Ok((_, said)) if said.is_empty() => Err("it did not say why".to_owned()),
        Ok((_, said)) => Err(said),
        Err(error) => Err(format!("cannot run {}: {error}", command[0])),
    }
}

/// Neither the URL nor the answer is quoted: either may hold a token.
async fn call(step: &Step, url: &str, outputs: &Outputs<'_>, input: Value) -> Result<(), String> {
    let url = expand(url, outputs, |text| match text {
        "" | "." | ".." => Err("an output in the URL is empty, or only dots".to_owned()),
        _ => Ok(utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()),
    })?;
    let body = step.body.as_ref().map_or(Ok(input), |body| fill(body, outputs))?;
    let ca_file = step.ca_file.as_ref().map(|file| step.folder.join(file));
    let allow_http = step.allow_http || (step.token_file.is_none() && step.headers.is_empty());
    let server =
        Server { url: &url, ca_file: ca_file.as_deref(), allow_http, timeout: step.timeout };
    let client = server.client().map_err(|why| format!("its {why}"))?;
    let method = step.method.to_ascii_uppercase().parse().unwrap_or_default();

    let mut request = client.request(method, url).json(&body);
    for (name, value) in &step.headers {
        request = request.header(name, value);
    }
    if let Some(file) = &step.token_file {
        request =
            request.bearer_auth(read_secret(&step.folder.join(file)).map_err(|it| it.to_string())?);
    }
    match request.send().await.map(|response| response.status()) {
        Ok(status) if status.is_success() => Ok(()),
        Ok(status) => Err(format!("it answered {status}")),
        Err(error) => Err(format!("it gave no answer: {}", error.without_url())),
    }
}

/// A text that is only `{name}` becomes that output, whatever its type.
fn fill(body: &Value, outputs: &Outputs<'_>) -> Result<Value, String> {
    Ok(match body {
        Value::String(text) => {
            let whole = text.strip_prefix('{').and_then(|it| outputs.get(it.strip_suffix('}')?));
            match whole {
                Some(&value) => value.clone(),
                None => expand(text, outputs, |it| Ok(it.to_owned()))?.into(),
            }
        }
        Value::Array(items) => {
            items.iter().map(|it| fill(it, outputs)).collect::<Result<_, _>>()?
        }
        Value::Object(fields) => {
            let filled = fields.iter().map(|(name, it)| Ok((name.clone(), fill(it, outputs)?)));
            filled.collect::<Result<_, String>>()?
        }
        scalar => scalar.clone(),
    })
}

/// In one pass, so that braces in an output stay text.
fn expand(
    pattern: &str,
    outputs: &Outputs<'_>,
    encode: impl Fn(&str) -> Result<String, String>,
) -> Result<String, String> {
    let (mut text, mut rest) = (String::new(), pattern);
    while let Some((before, (name, after))) =
        rest.split_once('{').and_then(|(a, b)| Some((a, b.split_once('}')?)))
    {
        let value = outputs.get(name).ok_or_else(|| {
            format!(
                "it has no output {name}; it has: {}",
                Vec::from_iter(outputs.keys().copied()).join(", ")
            )
        })?;
        text.extend([
            before,
            &encode(&value.as_str().map_or_else(|| value.to_string(), str::to_owned))?,
        ]);
        rest = after;
    }
    Ok(text + rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_output_stays_text_in_a_body_and_keeps_its_type_when_alone() {
        let (name, ids) = (json!("a\"{ids}"), json!([1, 2]));
        let outputs = Outputs::from([("name", &name), ("ids", &ids)]);
        let filled = fill(&json!({"text": "{name} is up", "ids": "{ids}"}), &outputs);
        assert_eq!(filled, Ok(json!({"text": "a\"{ids} is up", "ids": [1, 2]})));
        assert_eq!(
            fill(&json!("{nome}"), &outputs),
            Err("it has no output nome; it has: ids, name".into())
        );
    }
}
