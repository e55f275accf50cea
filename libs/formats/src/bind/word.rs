//! Decodes the words of a zone file. Escapes are decimal here, and octal in Route 53.

use tfleet_schemas::DnsName;

/// A byte, and whether it was escaped.
type Unit = (u8, bool);

/// The name that a word means under `origin`, which is `None` for the root.
pub(super) fn name(word: &str, origin: Option<&DnsName>) -> Result<DnsName, String> {
    full_name(word, origin)?.parse::<DnsName>().map_err(|cause| cause.to_string())
}

/// Like [`name`], but as unchecked text with a final dot.
pub(super) fn full_name(word: &str, origin: Option<&DnsName>) -> Result<String, String> {
    let origin = origin.map(DnsName::absolute).unwrap_or_default();
    if word == "@" {
        return Ok(origin);
    }
    // GoDaddy writes `_sip._tcp.@`.
    let word = word.strip_suffix(".@").unwrap_or(word);
    // `\052` is Route 53's octal escape for `*`, which exporters copy. As a decimal escape it would
    // be the digit 4.
    let (star, word) = match word.strip_prefix(r"\052") {
        Some(rest) if rest.is_empty() || rest.starts_with('.') => ("*", rest),
        _ => ("", word),
    };
    let encode = |(byte, escaped): Unit| match escaped {
        true => format!("\\{byte:03o}").into_bytes(),
        false => vec![byte],
    };
    let labels: Vec<_> = units(word)?.into_iter().flat_map(encode).collect();
    let labels = String::from_utf8_lossy(&labels);
    Ok(if labels.ends_with('.') {
        format!("{star}{labels}")
    } else {
        format!("{star}{labels}.{origin}")
    })
}

/// The strings, decoded and joined. A UTF-8 character may be split across two strings.
pub(super) fn text(words: &[&str]) -> Result<String, String> {
    let mut bytes = Vec::new();
    for word in words {
        let content = units(word)?.into_iter().filter(|unit| *unit != (b'"', false));
        bytes.extend(content.map(|(byte, _)| byte));
    }
    String::from_utf8(bytes).map_err(|_| "the escapes in this value are not valid UTF-8".to_owned())
}

/// The word with its quotes, and with only the escapes that it needs, as Route 53 writes them.
pub(super) fn to_route53(word: &str) -> Result<String, String> {
    let encode = |(byte, escaped): Unit| match byte {
        b'"' | b'\\' | b' ' if escaped => format!("\\{byte:03o}"),
        b' '..=b'~' => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    Ok(units(word)?.into_iter().map(encode).collect())
}

/// A time such as `300`, `1h` or `1W2d`.
pub(super) fn seconds(word: &str) -> Result<u32, String> {
    let part = |part: &str| {
        let digits = part.trim_end_matches(|c: char| c.is_ascii_alphabetic());
        let unit = match part[digits.len()..].to_ascii_lowercase().as_str() {
            "" | "s" => 1,
            "m" => 60,
            "h" => 60 * 60,
            "d" => 24 * 60 * 60,
            "w" => 7 * 24 * 60 * 60,
            _ => return None,
        };
        digits.parse::<u32>().ok()?.checked_mul(unit)
    };
    word.split_inclusive(|c: char| c.is_ascii_alphabetic())
        .try_fold(0, |sum: u32, next| sum.checked_add(part(next)?))
        .ok_or_else(|| format!("{word:?} is not a TTL such as 300 or 1h30m"))
}

fn units(word: &str) -> Result<Vec<Unit>, String> {
    let malformed = || format!(r"{word} has a bad escape: they are decimal, from \000 to \255");
    let (mut units, mut rest) = (Vec::new(), word.as_bytes());
    loop {
        let (unit, after) = match rest {
            [] => return Ok(units),
            [b'\\', b'0'..=b'9', ..] => {
                let digits = rest.get(1..4).and_then(|digits| str::from_utf8(digits).ok());
                let byte = digits.and_then(|digits| digits.parse().ok()).ok_or_else(malformed)?;
                ((byte, true), &rest[4..])
            }
            [b'\\', byte, after @ ..] => ((*byte, byte.is_ascii()), after),
            [byte, after @ ..] => ((*byte, false), after),
        };
        units.push(unit);
        rest = after;
    }
}

/// Cloudflare leaves the final dot off this one name.
pub(super) fn soa_owner(word: &str, origin: Option<&DnsName>) -> Result<DnsName, String> {
    let as_full = name(word, None).ok().filter(|name| Some(name) == origin);
    as_full.map_or_else(|| name(word, origin), Ok)
}
