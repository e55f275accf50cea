//! The data of one record.

use std::net::{Ipv4Addr, Ipv6Addr};

use super::field::{number, target, target_or_root};
use super::{DnsName, RecordType, structured, svcb, txt};

pub(crate) const MAX_VALUE_BYTES: usize = 4000;

impl RecordType {
    /// The canonical form of a value from Route 53. It equals [`Self::dotted`] of the same value in
    /// a resource, however each was written.
    pub fn meaning(self, live: &str, zone: &DnsName) -> Option<String> {
        match self.is_text() {
            true => txt::decode(live),
            false => {
                let value = canonical_value(self, &self.as_typed(live), zone);
                value.ok().map(|value| self.dotted(&value))
            }
        }
    }

    /// A value from Route 53, spelt so that it cannot be taken for a slip. To Route 53, `localhost`
    /// and `https://example.net/` are full host names.
    pub fn as_typed(self, live: &str) -> String {
        let (fields, host) = live.split_at(live.rfind(' ').map_or(0, |space| space + 1));
        let is_usual = host.contains('.') && DnsName::host(host).is_ok();
        match host.parse::<DnsName>() {
            Ok(name) if self.ends_in_host() && !is_usual => format!("{fields}{name}."),
            _ => live.to_owned(),
        }
    }
}

/// Checks a value of a record in `zone`, and gives its canonical spelling.
pub(crate) fn canonical_value(
    record_type: RecordType,
    text: &str,
    zone: &DnsName,
) -> Result<String, String> {
    if text.len() > MAX_VALUE_BYTES {
        return Err(format!("the value has {} bytes; the limit is {MAX_VALUE_BYTES}", text.len()));
    }
    let not = |what: &str| format!("{text:?} is not {what}");
    let words = structured::words(text);
    match (record_type, &words[..]) {
        (RecordType::Spf | RecordType::Txt, _) => Ok(text.to_owned()),
        (RecordType::Ds, words) => structured::ds(words),
        (RecordType::Https | RecordType::Svcb, words) => svcb::canonical(words, zone),
        (RecordType::Naptr, words) => structured::naptr(words, zone),
        (RecordType::Soa, words) => structured::soa(words, zone),
        (RecordType::Sshfp, words) => structured::sshfp(words),
        (RecordType::Tlsa, words) => structured::tlsa(words),
        (RecordType::A, _) => match text.trim().parse::<Ipv4Addr>() {
            Ok(address) => Ok(address.to_string()),
            Err(_) => Err(not("an IPv4 address")),
        },
        (RecordType::Aaaa, _) => match text.trim().parse::<Ipv6Addr>() {
            Ok(address) => Ok(address.to_string()),
            Err(_) => Err(not("an IPv6 address")),
        },
        (RecordType::Caa, _) => {
            caa(text).ok_or_else(|| not(r#"FLAGS TAG "VALUE", such as 0 issue "ca.example.net""#))
        }
        (RecordType::Cname | RecordType::Ns | RecordType::Ptr, [host]) => target(host, zone),
        (RecordType::Cname | RecordType::Ns | RecordType::Ptr, _) => Err(not("one host name")),
        (RecordType::Mx, [preference, host]) => {
            Ok(format!("{} {}", number(preference)?, target_or_root(host, zone)?))
        }
        (RecordType::Mx, _) => Err(not("PREFERENCE HOST, such as 10 mx.example.org.")),
        (RecordType::Srv, [priority, weight, port, host]) => {
            let (priority, weight, port) = (number(priority)?, number(weight)?, number(port)?);
            Ok(format!("{priority} {weight} {port} {}", target_or_root(host, zone)?))
        }
        (RecordType::Srv, _) => {
            Err(not("PRIORITY WEIGHT PORT HOST, such as 10 5 443 sip.example.org."))
        }
    }
}

fn caa(text: &str) -> Option<String> {
    let (flags, rest) = text.trim().split_once(char::is_whitespace)?;
    let (tag, value) = rest.trim_start().split_once(char::is_whitespace)?;
    let flags: u8 = flags.parse().ok()?;
    let is_valid = tag.bytes().all(|byte| byte.is_ascii_alphanumeric())
        && value.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    let value = txt::quote(&structured::unquote(value.trim_start()).ok()?);
    is_valid.then(|| format!("{flags} {} {value}", tag.to_ascii_lowercase()))
}

#[cfg(test)]
mod tests {
    use super::RecordType::*;
    use super::*;

    fn canonical(record_type: RecordType, text: &str) -> Result<String, String> {
        canonical_value(record_type, text, &"example.org".parse().unwrap())
    }

    #[test]
    fn values_have_one_spelling() {
        for (record_type, text, expected) in [
            (Aaaa, "2001:0DB8:0:0:0:0:0:0001", "2001:db8::1"),
            (Caa, "0  ISSUE ca.example.net", r#"0 issue "ca.example.net""#),
            (Caa, r#"128 issue "ca.example.net; a=B""#, r#"128 issue "ca.example.net; a=B""#),
            (Caa, r#"0 issue "a\073 \"b\"""#, r#"0 issue "a; \"b\"""#),
            (Ptr, "192.0.2.1.", "192.0.2.1."),
            (Mx, "010\tMX.Bücher.example.", "10 mx.xn--bcher-kva.example."),
            (Mx, "0 .", "0 ."),
            (Ds, "01 13 2 00AB cd", "1 13 2 00abcd"),
            (Sshfp, "4  2 AB", "4 2 ab"),
            (Tlsa, "3 1 01 A B", "3 1 1 ab"),
            (
                Soa,
                r"NS.example.net a\.b.example.org 01 2 3 4 5",
                r"ns.example.net. a\056b.example.org. 1 2 3 4 5",
            ),
            (Naptr, r#"1 2 u E2U+sip "!a\040 \134\061!" ."#, r#"1 2 "U" "E2U+sip" "!a  \\1!" ."#),
            (Naptr, r#"1 2 "" "" "" SIP.example.org"#, r#"1 2 "" "" "" sip.example.org."#),
            (Svcb, "0 @", "0 example.org."),
            (
                Https,
                r#"1 a.example.net ipv6hint=::02,::1 PORT="08" no-default-alpn="" alpn=h3,h2 mandatory=port,alpn"#,
                r#"1 a.example.net. mandatory="alpn,port" alpn="h3,h2" no-default-alpn port=8 ipv6hint="::1,::2""#,
            ),
            (Txt, " Kept \"as\" typed ", " Kept \"as\" typed "),
        ] {
            assert_eq!(canonical(record_type, text).unwrap(), expected);
            assert_eq!(canonical(record_type, expected).unwrap(), expected);
            let meaning = record_type.meaning(text, &"example.org".parse().unwrap());
            assert!(record_type.is_text() || meaning.as_deref() == Some(expected), "{text}");
        }
    }

    #[test]
    fn a_target_keeps_its_final_dot_or_its_lack_of_one() {
        assert_eq!(canonical(Cname, "a.example.net").unwrap(), "a.example.net");
        assert_eq!(canonical(Cname, "a.example.net.").unwrap(), "a.example.net.");
    }

    #[test]
    fn an_odd_host_that_route53_holds_has_a_spelling() {
        for (record_type, live, typed) in [
            (Cname, "localhost", "localhost."),
            (Cname, "https://example.net/", r"https\072//example.net/."),
            (Mx, "10 @", r"10 \100."),
            (Mx, "0 .", "0 ."),
        ] {
            assert_eq!(record_type.as_typed(live), typed);
            assert_eq!(canonical(record_type, typed).unwrap(), typed);
        }
        assert_eq!(canonical(Cname, "@").unwrap(), "example.org.");
    }

    #[test]
    fn malformed_values_are_refused() {
        for (record_type, text) in [
            (A, "192.0.2.256"),
            (A, "192.0.2.010"),
            (Aaaa, "192.0.2.1"),
            (Caa, r#"0 issue "a"b""#),
            (Cname, "www"),
            (Cname, "https://example.net/"),
            (Ds, "1 13 2 abc"),
            (Https, "0 . alpn=h2"),
            (Https, "1 . alpn=h2 alpn=h3"),
            (Https, "1 . mandatory=port"),
            (Https, "1 . ipv4hint=::1"),
            (Https, "1 . key65000=x"),
            (Naptr, r#"1 2 "U" "open ."#),
            (Sshfp, "1 1"),
            (Tlsa, "256 1 1 ab"),
            (Mx, "mx.example.org."),
            (Srv, "1 1 65536 sip.example.org."),
            (Txt, &"a".repeat(4001)),
        ] {
            assert!(canonical(record_type, text).is_err(), "{record_type} {text}");
        }
    }
}
