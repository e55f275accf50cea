//! CloudEvents' binary mode, in which the attributes are headers and the body is the event's `data`.

use std::borrow::Cow;
use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

/// HTTP's prefix, AMQP's two, and Kafka's, which bridges keep.
const PREFIXES: [&str; 4] = ["ce-", "cloudevents_", "cloudevents:", "ce_"];

pub(super) type Attributes<'a> = BTreeMap<String, Cow<'a, RawValue>>;

/// The CloudEvents attributes among a message's headers.
#[derive(Debug, Default)]
pub struct Headers(Vec<(String, String)>);

impl Headers {
    /// Takes a header that is an attribute, and ignores any other.
    pub fn add(&mut self, name: &str, value: &str) {
        let name = name.to_ascii_lowercase();
        if let Some(attribute) = Self::attribute(&name) {
            let is_encoded = name.starts_with(PREFIXES[0]);
            let value = if is_encoded {
                percent_decode_str(value).decode_utf8_lossy()
            } else {
                value.into()
            };
            self.0.push((attribute.to_owned(), value.into_owned()));
        }
    }

    pub fn is_attribute(name: &str) -> bool {
        Self::attribute(&name.to_ascii_lowercase()).is_some()
    }

    fn attribute(name: &str) -> Option<&str> {
        PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix))
    }

    /// The event's attributes, and the first header that says something else.
    pub(super) fn combine<'a>(
        &self,
        body: &'a [u8],
    ) -> serde_json::Result<(Attributes<'a>, Option<String>)> {
        let members = serde_json::from_slice::<BTreeMap<String, &RawValue>>(body);
        let is_structured = members.as_ref().is_ok_and(|it| it.contains_key("specversion"));
        let attributes: Attributes = if is_structured || self.0.is_empty() {
            members?.into_iter().map(|(name, value)| (name, Cow::Borrowed(value))).collect()
        } else {
            let given = self
                .0
                .iter()
                .map(|(name, value)| Ok((name.clone(), Cow::Owned(to_raw_value(value)?))));
            let data =
                serde_json::from_slice(body).map(|data| ("data".to_owned(), Cow::Borrowed(data)));
            given.chain([data]).collect::<serde_json::Result<_>>()?
        };
        let agrees =
            |(name, value): &&(String, String)| match attributes.get(name).map(|it| it.get()) {
                Some(own) => {
                    own == value
                        || (own.len() < 8 * value.len() + 8
                            && serde_json::from_str::<Value>(own).is_ok_and(|it| it == **value))
                }
                // Only these change what an event does.
                None => {
                    value == "false"
                        || ![
                            "dryrun",
                            "immediate",
                            "overridefreeze",
                            "sync",
                            "takeover",
                            "part",
                            "git",
                            "reviewed",
                        ]
                        .contains(&&*name.replace(['-', '_'], ""))
                }
            };
        let contradiction =
            self.0.iter().find(|header| !agrees(header)).map(|(name, _)| name.clone());
        Ok((attributes, contradiction))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Event, Problem, Received};

    const DATA: &str = r#"{"kind": "iam_user", "name": "ann"}"#;
    const OWN: [(&str, &str); 4] = [
        ("specversion", "1.0"),
        ("id", "1"),
        ("source", "a%20b"),
        ("type", "tfleet.resource.delete"),
    ];

    fn read(prefix: &str, headers: &[(&str, &str)], body: &str) -> Result<Event, Vec<Problem>> {
        let mut all = Headers::default();
        headers.iter().for_each(|(name, value)| all.add(&format!("{prefix}{name}"), value));
        Received::read_with(&all, body.as_bytes()).unwrap().validate(Default::default())
    }

    #[test]
    fn binary_mode_is_read_under_each_transport_s_prefix() {
        let headers = [&OWN[..], &[("dryrun", "true")]].concat();
        for (prefix, source) in
            [("Ce-", "a b"), ("cloudEvents_", "a%20b"), ("cloudEvents:", "a%20b")]
        {
            let event = read(prefix, &headers, DATA).unwrap();
            assert_eq!((event.source.as_str(), event.dryrun), (source, true));
        }
    }

    #[test]
    fn a_header_that_contradicts_the_body_or_another_header_refuses_the_event() {
        let structured = |more| {
            format!(
                r#"{{"specversion": "1.0", "id": "1", "source": "a b", "type": "{}", "data": {DATA}{more}}}"#,
                OWN[3].1
            )
        };
        assert!(read("ce-", &OWN, &structured("")).is_ok());
        assert!(
            read("ce-", &[("dryrun", "true")], &structured(r#", "dryrun": true"#)).unwrap().dryrun
        );
        let twice = [&OWN[..], &[("dryrun", "true"), ("dryrun", "false")]].concat();
        for (headers, body) in [
            (&[("dryrun", "true")][..], &*structured("")),
            (&[("id", "2")], &structured("")),
            (&twice, DATA),
        ] {
            assert!(read("ce-", headers, body).unwrap_err()[0].message.contains("contradicts"));
        }
    }
}
