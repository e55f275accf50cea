//! Values with several fields of their own: DS, NAPTR, SOA, SSHFP and TLSA.
//!
//! Their canonical text is stored, so it must not change.

use super::DnsName;
use super::field::{full_target, number};
use super::txt;

const MAX_STRING_BYTES: usize = 255;

pub(super) fn ds(words: &[&str]) -> Result<String, String> {
    let [key_tag, algorithm, digest_type, digest @ ..] = words else {
        return Err("expected KEY_TAG ALGORITHM DIGEST_TYPE DIGEST".to_owned());
    };
    let (key_tag, algorithm, digest_type) =
        (number(key_tag)?, byte(algorithm)?, byte(digest_type)?);
    Ok(format!("{key_tag} {algorithm} {digest_type} {}", hex(digest)?))
}

pub(super) fn sshfp(words: &[&str]) -> Result<String, String> {
    let [algorithm, hash_type, fingerprint @ ..] = words else {
        return Err("expected ALGORITHM HASH_TYPE FINGERPRINT".to_owned());
    };
    Ok(format!("{} {} {}", byte(algorithm)?, byte(hash_type)?, hex(fingerprint)?))
}

pub(super) fn tlsa(words: &[&str]) -> Result<String, String> {
    let [usage, selector, matching_type, data @ ..] = words else {
        return Err("expected USAGE SELECTOR MATCHING_TYPE DATA".to_owned());
    };
    Ok(format!("{} {} {} {}", byte(usage)?, byte(selector)?, byte(matching_type)?, hex(data)?))
}

pub(super) fn naptr(words: &[&str], zone: &DnsName) -> Result<String, String> {
    let [order, preference, flags, service, regexp, replacement] = words else {
        return Err(r#"expected ORDER PREFERENCE "FLAGS" "SERVICE" "REGEXP" HOST"#.to_owned());
    };
    // The case of a flag means nothing (RFC 3403, section 4.1), and octoDNS changes it.
    let flags = unquote(flags)?.to_ascii_uppercase();
    if !flags.bytes().all(|flag| flag.is_ascii_alphanumeric()) {
        return Err(format!("the flags {flags:?} are not letters and digits"));
    }
    let (order, preference) = (number(order)?, number(preference)?);
    let (service, regexp) = (string(service)?, string(regexp)?);
    let replacement = full_target(replacement, zone)?;
    Ok(format!("{order} {preference} \"{flags}\" {service} {regexp} {replacement}"))
}

pub(super) fn soa(words: &[&str], zone: &DnsName) -> Result<String, String> {
    let [server, mailbox, numbers @ ..] = words else { return Err(SOA_FORM.to_owned()) };
    let numbers: Option<Vec<u32>> = numbers.iter().map(|word| word.parse().ok()).collect();
    let Some([serial, refresh, retry, expire, minimum]) = numbers.as_deref() else {
        return Err(SOA_FORM.to_owned());
    };
    let mailbox = mailbox.replace(r"\.", r"\056").parse::<DnsName>();
    let mailbox = mailbox.map_err(|cause| cause.to_string())?.absolute();
    let server = full_target(server, zone)?;
    Ok(format!("{server} {mailbox} {serial} {refresh} {retry} {expire} {minimum}"))
}

const SOA_FORM: &str = "expected HOST MAILBOX SERIAL REFRESH RETRY EXPIRE MINIMUM, in seconds";

/// Splits at white space that is neither quoted nor escaped. The words keep their quotes.
pub(super) fn words(text: &str) -> Vec<&str> {
    let (mut quoted, mut escaped) = (false, false);
    let is_gap = |c: char| {
        let plain = !std::mem::take(&mut escaped);
        escaped = plain && c == '\\';
        quoted ^= plain && c == '"';
        plain && !quoted && c.is_whitespace()
    };
    text.split(is_gap).filter(|word| !word.is_empty()).collect()
}

/// The text of a word that may be in quotes, with Route 53's escapes undone.
pub(super) fn unquote(word: &str) -> Result<String, String> {
    let text = match word.starts_with('"') {
        true => txt::decode(word),
        false => txt::decode(&format!("\"{word}\"")),
    };
    text.ok_or_else(|| format!("{word} has a stray quote, or is not UTF-8"))
}

fn string(word: &str) -> Result<String, String> {
    let text = unquote(word)?;
    if text.len() > MAX_STRING_BYTES {
        return Err(format!("a string has {} bytes; the limit is {MAX_STRING_BYTES}", text.len()));
    }
    Ok(txt::quote(&text))
}

fn byte(word: &str) -> Result<u8, String> {
    word.parse().map_err(|_| format!("{word:?} is not a number from 0 to 255"))
}

/// `dig` and BIND break long digests with spaces, which Route 53 does not take.
fn hex(words: &[&str]) -> Result<String, String> {
    let digits = words.concat();
    match hex::decode(&digits) {
        Ok(bytes) if !bytes.is_empty() => Ok(hex::encode(bytes)),
        _ => Err(format!("expected pairs of hexadecimal digits at the end, found {digits:?}")),
    }
}
