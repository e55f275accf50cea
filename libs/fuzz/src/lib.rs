//! The fuzz targets. Each takes any bytes, and panics if a reader does or if a rule is broken.
//!
//! `inputs/<target>/` has the inputs that a run starts from, and those that have found a fault.

use std::sync::LazyLock;

use serde_json::json;
use tfleet_formats::Options;
use tfleet_schemas::{
    Accounts, Event, Headers, Received, Resource, Source, ValidationContext, to_json,
};

/// Says whether the input was valid.
pub type Target = fn(&[u8]) -> bool;

pub const TARGETS: [(&str, Target); 4] =
    [("event", event), ("intake", intake), ("zone", zone), ("source", source)];

static ACCOUNTS: LazyLock<Accounts> = LazyLock::new(|| {
    let account = |id, env| json!({"id": id, "region": "eu-west-2", "labels": {"env": env}});
    let all = json!({
        "prod": account("111111111111", "live"),
        "dev": account("222222222222", "test"),
        "staging": account("444444444444", "test"),
        "network": account("333333333333", "live"),
    });
    serde_json::from_value(all).expect("the accounts are valid")
});

fn context() -> ValidationContext<'static> {
    ValidationContext { accounts: Some(&ACCOUNTS), now: "2030-01-01".parse().ok() }
}

/// Lines that look like headers come first, and the rest is the body.
fn event(mut input: &[u8]) -> bool {
    let mut headers = Headers::default();
    while let Some(end) =
        input.iter().position(|it| *it == b'\n').filter(|_| input.starts_with(b"c"))
    {
        let line = String::from_utf8_lossy(&input[..end]);
        let (name, value) = line.split_once(": ").unwrap_or((&line, ""));
        headers.add(name, value);
        input = &input[end + 1..];
    }
    let Some(event) = read_event(&headers, input) else { return false };
    let sent_again = read_event(&Headers::default(), to_json(&event).as_bytes());
    assert_eq!(
        sent_again.map(|it| to_json(&it)),
        Some(to_json(&event)),
        "an event that is sent on changes"
    );
    true
}

fn read_event(headers: &Headers, body: &[u8]) -> Option<Event> {
    Received::read_with(headers, body).ok()?.validate(context()).ok()
}

/// The input is the `data` of a put.
fn intake(input: &[u8]) -> bool {
    let head = br#"{"specversion": "1.0", "id": "1", "source": "s", "type": "tfleet.resource.put", "data": "#;
    let Some(event) = read_event(&Headers::default(), &[head, input, b"}"].concat()) else {
        return false;
    };
    for request in event.request.requests() {
        request.placements.values().flatten().for_each(assert_can_be_stored);
    }
    tfleet_dispatcher::fuzz::admit(&event, &ACCOUNTS)
}

/// The input is read as a BIND file, and as YAML, which takes in octoDNS and the AWS CLI's listing.
fn zone(input: &[u8]) -> bool {
    let folder = tempfile::tempdir().expect("there is a temporary folder");
    let options = Options { account: "prod".parse().ok(), ..Options::default() };
    let read = |name| {
        let file = folder.path().join(name);
        std::fs::write(&file, input).expect("the temporary folder has room");
        let read = tfleet_formats::read(&[file], &options, context());
        read.inspect(|it| it.resources.iter().for_each(assert_can_be_stored)).is_ok()
    };
    ["example.org.zone", "example.org.yaml"].map(read).contains(&true)
}

/// The first line is a source, and the rest an entry of `allowed_sources`.
fn source(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let (first, prefix) = text.split_once('\n').unwrap_or((&text, ""));
    let Ok(source) = first.parse::<Source>() else { return false };
    assert_eq!(source.as_str().parse().ok().as_ref(), Some(&source), "a stored source changes");
    if let Some((folder, inner)) = source.folder().filter(|_| source.is_under(prefix)) {
        let climbs = folder.split('/').chain(inner.split('/')).any(|it| it == "..");
        assert!(!climbs, "an allowed folder can lie outside its prefix");
    }
    true
}

fn assert_can_be_stored(resource: &Resource) {
    let stored = serde_json::from_str::<Resource>(&to_json(resource));
    assert_eq!(stored.as_ref().ok(), Some(resource), "{stored:?}");
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    #[test]
    fn each_kept_input_passes_and_only_those_named_so_are_refused() {
        for (name, target) in super::TARGETS {
            let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("inputs").join(name);
            for file in fs::read_dir(folder).unwrap().map(|it| it.unwrap()) {
                let is_valid = !file.file_name().to_string_lossy().starts_with("refused-");
                assert_eq!(target(&fs::read(file.path()).unwrap()), is_valid, "{file:?}");
            }
        }
    }
}
