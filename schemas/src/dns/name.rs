//! Domain names.

use std::borrow::Cow;

use crate::InvalidText;
use crate::text::text_type;

const MAX_LABEL_BYTES: usize = 63;
const MAX_NAME_BYTES: usize = 253;

text_type! {
    /// A full domain name, kept as lower-case punycode with no final dot.
    // A wildcard is a first label of `*`. Any other byte outside `a-z0-9-_/` is an octal escape, so
    // every `.` in the text separates two labels.
    DnsName, |text| canonical(text).map_err(|cause| format!("{text:?} is not a DNS name: {cause}"))
}

impl DnsName {
    /// Parses the name of a zone or a host. Punctuation is legal in DNS, but here it is far more
    /// likely to be a pasted URL or mail address.
    pub fn host(text: &str) -> Result<Self, InvalidText> {
        match text.chars().find(|c| c.is_ascii_punctuation() && !r"-_./*\".contains(*c)) {
            Some(odd) => Err(InvalidText(format!("{text:?} is not a host name: it has {odd:?}"))),
            None => text.parse(),
        }
    }

    /// Reads a name within this zone: `@`, a relative name, or a full one with or without its dot.
    pub fn resolve(&self, text: &str) -> Result<Self, InvalidText> {
        if matches!(text, "@" | "") {
            return Ok(self.clone());
        }
        let name: Self = text.parse()?;
        if name.relative_to(self).is_some() {
            Ok(name)
        } else if text.ends_with('.') {
            Err(InvalidText(format!("{text:?} is outside the zone {self}")))
        } else {
            format!("{name}.{self}").parse()
        }
    }

    /// The labels in front of `zone`: empty at its apex, and `None` outside it.
    pub fn relative_to(&self, zone: &Self) -> Option<&str> {
        match self.0.strip_suffix(&zone.0)? {
            "" => Some(""),
            labels => labels.strip_suffix('.'),
        }
    }

    pub fn is_wildcard(&self) -> bool {
        self.0.starts_with('*')
    }

    /// The name with its final dot, so that it cannot be read as a relative name.
    pub fn absolute(&self) -> String {
        format!("{self}.")
    }

    /// As Route 53 spells the name of a zone or record, except that a wildcard stays `*`.
    pub fn escaped(&self) -> String {
        self.0.replace('/', r"\057")
    }
}

fn canonical(text: &str) -> Result<String, &'static str> {
    let ascii = if text.is_ascii() {
        Cow::Borrowed(text)
    } else {
        Cow::Owned(idna::domain_to_ascii(text).map_err(|_| "it has no punycode form")?)
    };
    let labels = ascii.strip_suffix('.').unwrap_or(&ascii).split('.');
    let labels = labels.map(label_bytes).collect::<Result<Vec<_>, _>>()?;
    if labels.iter().map(|label| label.len() + 1).sum::<usize>() - 1 > MAX_NAME_BYTES {
        return Err("it is longer than 253 bytes");
    }
    let spelled = labels.iter().enumerate().map(|(position, label)| match &label[..] {
        b"*" if position == 0 => "*".to_owned(),
        label => spell(label),
    });
    Ok(spelled.collect::<Vec<_>>().join("."))
}

fn label_bytes(label: &str) -> Result<Vec<u8>, &'static str> {
    let mut bytes = Vec::new();
    let mut rest = label.as_bytes();
    loop {
        let (byte, after) = match rest {
            [] => break,
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', after @ ..] => {
                ((a - b'0') * 64 + (b - b'0') * 8 + (c - b'0'), after)
            }
            [b'\\', ..] => return Err(r"a backslash needs three octal digits, as in \052"),
            [byte, after @ ..] if byte.is_ascii_graphic() => (*byte, after),
            _ => return Err("it has a space or a control character"),
        };
        bytes.push(byte.to_ascii_lowercase());
        rest = after;
    }
    match bytes.len() {
        0 => Err("it has an empty label"),
        1..=MAX_LABEL_BYTES => Ok(bytes),
        _ => Err("it has a label longer than 63 bytes"),
    }
}

fn spell(label: &[u8]) -> String {
    let mut text = String::new();
    for &byte in label {
        if byte.is_ascii_alphanumeric() || b"-_/".contains(&byte) {
            text.push(byte.into());
        } else {
            text.push_str(&format!("\\{byte:03o}"));
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(text: &str) -> Result<String, InvalidText> {
        DnsName::host("example.org").unwrap().resolve(text).map(|name| name.to_string())
    }

    #[test]
    fn every_spelling_of_a_name_gives_the_same_name() {
        for (expected, spellings) in [
            ("example.org", &["@", "", "example.org", "EXAMPLE.org."][..]),
            ("www.example.org", &["www", "WWW.example.org", "www.example.org.", r"\127ww"]),
            ("*.example.org", &["*", r"\052", "*.example.org."]),
            ("_a.xn--bcher-kva.example.org", &["_a.Bücher", "_a.xn--bcher-kva"]),
            (r"a\043b.example.org", &["a#b", r"a\043b"]),
        ] {
            for spelling in spellings {
                assert_eq!(resolve(spelling).unwrap(), expected, "{spelling}");
            }
        }
    }

    #[test]
    fn only_a_whole_first_label_is_a_wildcard() {
        assert_eq!(resolve("a.*").unwrap(), r"a.\052.example.org");
        assert_eq!(resolve("*a").unwrap(), r"\052a.example.org");
    }

    #[test]
    fn a_zone_ends_at_a_label_boundary() {
        assert_eq!(resolve("notexample.org").unwrap(), "notexample.org.example.org");
        assert!(resolve("notexample.org.").is_err());
    }

    #[test]
    fn malformed_names_are_refused() {
        for text in ["a..b", ".", "a b", r"a\9", r"a\400", &"a".repeat(64), &"a.".repeat(130)] {
            assert!(resolve(text).is_err(), "{text}");
        }
    }
}
