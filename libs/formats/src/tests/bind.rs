use std::os::unix::fs::symlink;

use super::*;

#[test]
fn a_zone_file_reads_the_same_as_the_equivalent_resource() {
    let bind = r#"
$ORIGIN .
$TTL 1h ; an hour
Example.ORG IN SOA ns1.example.org. first\.last.example.org. (
        2027030101 ; serial (yearly)
        2h 15M 2w 1d )
        NS   ns1.example.org.
$ORIGIN example.org.
@       1d2H MX 10 mail
        IN 93600 mx 20 mx.example.net.
        CAA  0 issue "ca.example.net\; a=b"
www     60 A 192.0.2.1
        60 AAAA 2001:DB8:0::1
WWW.example.org. 60 A 192.0.2.2
www     60 A 192.0.2.1
\052    CNAME @
\042.a  TXT "a;b" "\"c\\" ( "\195"
            "\169\065" )
_sip._tcp.@ SRV 0 0 0 .
$ORIGIN sub
@       DS   1 13 2 ( 00AB
                      CD )
@       HTTPS 1 svc alpn="h2,h3" port=443
@       NAPTR 1 2 "u" "E2U+sip" "!^(.*)$!sip:\\1@example.org!" ."#;
    let own = r#"
    - {name: "@", type: MX, ttl: 93600, values: [10 mail.example.org., 20 mx.example.net.]}
    - {name: "@", type: CAA, ttl: 3600, values: ['0 issue "ca.example.net; a=b"']}
    - {name: www, type: A, ttl: 60, values: [192.0.2.1, 192.0.2.2]}
    - {name: www, type: AAAA, ttl: 60, values: ['2001:db8::1']}
    - {name: "*", type: CNAME, ttl: 3600, values: [example.org.]}
    - {name: "*.a", type: TXT, ttl: 3600, values: ['a;b"c\éA']}
    - {name: _sip._tcp, type: SRV, ttl: 3600, values: [0 0 0 .]}
    - {name: sub, type: DS, ttl: 3600, values: [1 13 2 00abcd]}
    - {name: sub, type: HTTPS, ttl: 3600, values: ['1 svc.sub.example.org. alpn=h2,h3 port=443']}
    - {name: sub, type: NAPTR, ttl: 3600, values: ['1 2 U E2U+sip "!^(.*)$!sip:\\1@example.org!" .']}"#;
    assert_eq!(read_file("any.zone", bind).unwrap(), own_zone(own));
}

#[test]
fn cli53_s_aliases_and_routing_are_kept() {
    let bind = r#"$ORIGIN example.org.
@   86400 AWS ALIAS A www $self false
cdn 86400 AWS ALIAS AAAA d1.example.net. Z2FDTNDATAQYW2 true
www 300 IN A 192.0.2.1 ; AWS routing="WEIGHTED" weight=1 healthCheckId="c1" identifier="The First"
www 300 IN A 192.0.2.2 ; AWS routing="WEIGHTED" weight=0 identifier="Two"
geo 300 IN A 192.0.2.3 ; AWS routing="GEOLOCATION" countryCode="US" subdivisionCode="WA" identifier="1""#;
    let own = r#"
    - {name: "@", type: A, alias: {name: www}}
    - {name: cdn, type: AAAA, alias: {name: d1.example.net, zone_id: Z2FDTNDATAQYW2, evaluate_target_health: true}}
    - {name: www, type: A, values: [192.0.2.1], set_identifier: The First, weight: 1, health_check_id: c1}
    - {name: www, type: A, values: [192.0.2.2], set_identifier: Two, weight: 0}
    - {name: geo, type: A, values: [192.0.2.3], set_identifier: 1, geolocation: {country: US, subdivision: WA}}"#;
    assert_eq!(read_file("any.zone", bind).unwrap(), own_zone(own));
}

#[test]
fn cloudflare_s_export_has_an_undotted_soa_and_an_automatic_ttl() {
    let bind = ";; SOA Record\n\
                example.org\t3600\tIN\tSOA\ta.ns.cloudflare.com. dns.cloudflare.com. 1 2 3 4 5\n\
                www.example.org.\t1\tIN\tA\t192.0.2.1 ; cf_tags=cf-proxied:false\n";
    let own = own_zone(" [{name: www, type: A, ttl: 300, values: [192.0.2.1]}]");
    assert_eq!(read_file("example.org.txt", bind).unwrap(), own);
    let proxied = bind.replace(":false", ":true");
    assert!(errors("example.org.txt", proxied)[0].contains(":3: Cloudflare hides"));
}

#[test]
fn without_a_default_a_ttl_is_the_last_one_given_or_the_soa_s_minimum() {
    let ttl =
        |bind| read_file("example.org.zone", bind).unwrap()[0]["spec"]["records"][0]["ttl"].clone();
    assert_eq!(ttl("b 60 TXT x\na TXT x"), 60);
    assert_eq!(ttl("@ SOA a b 1 2 3 4 1m\nb 5 TXT x\na TXT x"), 60);
    assert_eq!(ttl("$TTL 60\nb 5 TXT x\na TXT x"), 60);
}

#[test]
fn a_likely_mistake_is_read_as_a_resolver_would_read_it_and_gives_a_warning() {
    let bind = "a 60 A 192.0.2.1\nb.example.org A 192.0.2.1\nc MX 10 192.0.2.1\n\
                e RRSIG A 13\nf NSEC g A\na 5 A 192.0.2.2";
    let causes = ["lowest, 5,", "b.example.org.example.org.", "is an address", "RRSIG"];
    assert_each_line_has(&warnings("example.org.zone", bind), &causes);
}

#[test]
fn every_error_is_listed_with_its_line() {
    let lines = [
        (" A 192.0.2.1", "follows no record"),
        ("a A 192.0.2", "not an IPv4 address"),
        ("b 1x A 192.0.2.1", "not a TTL"),
        ("c TXT \"open", "quote is not closed"),
        (r"d TXT \300", "decimal"),
        (r"e TXT \200", "UTF-8"),
        ("f LOC 1 2 3", "no record type"),
        ("g.example.net. A 192.0.2.1", "outside the zone"),
        ("h TXT v=spf1 mx -all", r#"write "v=spf1 mx -all""#),
        ("h SPF v=DMARC1; p=none", "the ; starts a comment"),
        ("h MX 10 mx.provider.co.uk", "write mx.provider.co.uk. or mx.provider.co.uk.example.org."),
        ("l CNAME _token.validations.aws", "has no final dot"),
        ("i CH TXT x", "class"),
        ("$GENERATE 1-9 h$ A 192.0.2.$", "$GENERATE"),
        ("j SOA a b 1 2 3 4 5", "SOA of j.example.org"),
        ("a CNAME b", "beside other data"),
        ("k TXT ( x", "never closed"),
    ];
    let bind = lines.map(|(line, _)| line).join("\n");
    assert_each_line_has(&errors("example.org.zone", bind), &lines.map(|(_, cause)| cause));
}

#[test]
fn a_file_with_no_records_is_refused() {
    assert_each_line_has(&errors("example.org.zone", "; exported\n$TTL 1h\n"), &["no records"]);
}

#[test]
fn a_folder_search_takes_what_is_named_like_a_zone_file() {
    let taken =
        ["a.example.bind", "b.example.db", "c.example.txt", "d.example.zone", "db.e.example"];
    let skipped = ["Thumbs.db", "db.e.example.jnl", "named.conf", "notes.txt"];
    let files: Vec<_> = taken.iter().chain(&skipped).map(|name| (*name, "@ TXT x")).collect();
    let zones = names(read_folder(&folder(&files), &options()).unwrap());
    assert_eq!(zones, ["a", "b", "c", "d", "e"].map(|label| format!("{label}.example")));
}

#[test]
fn an_included_file_has_its_own_origin_and_lines_and_is_not_read_as_a_zone() {
    let main = ("example.org.zone", "a TXT 1\n$INCLUDE parts/hosts.zone sub\n TXT 2\nc TXT 3");
    let own = " [{name: a, type: TXT, values: [1, 2]}, {name: b.sub, type: TXT, values: [x]}, \
               {name: c, type: TXT, values: [3]}]";
    let read = |hosts| read_folder(&folder(&[main, ("parts/hosts.zone", hosts)]), &options());
    assert_eq!(read("b TXT x").unwrap(), own_zone(own));
    assert_eq!(read("\nb A x").unwrap_err(), r#"parts/hosts.zone:2: "x" is not an IPv4 address"#);
}

#[test]
fn an_include_cannot_leave_the_folder_or_loop() {
    let outside = folder(&[("secret", "leaked TXT x")]);
    let secret = outside.path().join("secret");
    let sibling = outside.path().file_name().unwrap().display();
    let bind = format!(
        "$INCLUDE {}\n$INCLUDE ../{sibling}/secret\n$INCLUDE link\n$INCLUDE absent\n$INCLUDE .\n$INCLUDE me",
        secret.display()
    );
    let zones = folder(&[("example.org.zone", bind)]);
    symlink(&secret, zones.path().join("link")).unwrap();
    symlink("example.org.zone", zones.path().join("me")).unwrap();
    let errors: Vec<_> =
        read_folder(&zones, &options()).unwrap_err().lines().map(str::to_owned).collect();
    assert_each_line_has(
        &errors,
        &[&["no such file within"; 5][..], &["includes itself"]].concat(),
    );

    let pair = [
        ("a.example.zone", "$INCLUDE b.example.zone"),
        ("b.example.zone", "$INCLUDE a.example.zone"),
    ];
    assert!(read_folder(&folder(&pair), &options()).unwrap_err().contains("includes itself"));
}

#[test]
fn a_zone_file_past_a_limit_is_refused() {
    let bomb = [
        ("example.org.zone", "$INCLUDE a\n".repeat(100)),
        ("a", "$INCLUDE b\n".repeat(100)),
        ("b", String::new()),
    ];
    assert!(
        read_folder(&folder(&bomb), &options()).unwrap_err().contains("more than 1000 includes")
    );
    let many = errors("example.org.zone", "a\n".repeat(2000));
    assert_eq!(many[1000..], ["example.org.zone: only the first 1000 are listed"]);
    assert_eq!(
        errors("example.org.zone", "a NSEC\n".repeat(100_001)),
        ["example.org.zone:100001: there are more than 100000 records"]
    );
    let long = format!("a TXT ({})", "x\n".repeat(40_000));
    assert!(read_file("example.org.zone", long).unwrap_err().contains("longer than 32 KiB"));
}

#[test]
fn a_relative_target_passes_if_the_zone_has_it_or_it_cannot_be_a_full_name() {
    read_file("example.org.zone", "a CNAME db.dev\nb CNAME x.lab1\ndb.dev A 192.0.2.1").unwrap();
    let reverse =
        errors("2.0.192.in-addr.arpa.zone", "1 PTR host\n2 CNAME 2.0/25\n3 PTR a.example.");
    assert_each_line_has(&reverse, &["write host. or host.2.0.192.in-addr.arpa."]);
}

#[test]
fn lines_that_are_left_out_cannot_fail_a_file() {
    let expected = own_zone(" [{name: www, type: A, ttl: 5, values: [192.0.2.1]}]");
    for extra in [
        "$ORIGIN .\n@ SOA a. b. 1 2 3 4 5\nexample.org. NS CHANGE&THIS$NAME.\n$ORIGIN example.org.",
        "key. 0 ANY TSIG hmac-sha256. 1 300 3 AAAA 1 NOERROR 0",
        r"@ 0 TYPE65534 \# 5 0D12340001",
    ] {
        let bind = format!("{extra}\nwww [AGE:3700000] 5 A 192.0.2.1");
        assert_eq!(read_file("example.org.zone", bind).unwrap(), expected, "{extra}");
    }
}

#[test]
fn only_dns_sd_keeps_its_strings_apart() {
    let bind = r#"a._ipp._tcp TXT "v=1" rp=queue
b TXT "v=1" "rp=queue"
c TXT "\"quoted\"""#;
    let own = r#" [{name: a._ipp._tcp, type: TXT, values: [[v=1, rp=queue]]},
        {name: b, type: TXT, values: [v=1rp=queue]}, {name: c, type: TXT, values: [['"quoted"']]}]"#;
    let read = read_file("example.org.zone", bind).unwrap();
    assert_eq!(read, own_zone(own));
    assert_eq!(read[0]["spec"]["records"][0]["values"], json!([["v=1", "rp=queue"]]));
}

#[test]
fn a_line_that_would_be_lost_or_cut_short_is_an_error() {
    for (lines, cause) in [
        ("@ IN MX 1 mx.example.net.\n ns IN A 192.0.2.53", "no space before the name"),
        ("www IN A 192.0.2.1\n aws IN A 192.0.2.9", "no space before the name"),
        ("@ CAA 0 issue ca.example.net;validationmethods=dns-01", "the ; starts a comment"),
        ("db CNAME db.corp.internal", "has no final dot"),
    ] {
        let errors = errors("example.org.zone", lines);
        assert!(errors[0].contains(cause), "{errors:?}");
    }
}

#[test]
fn the_origin_of_a_part_is_not_taken_for_the_zone() {
    for origin in ["dev", "dev.example.org."] {
        let zone =
            read_file("db.example.org", format!("$ORIGIN {origin}\nwww A 192.0.2.1")).unwrap();
        assert_eq!(zone[0]["name"], "example.org");
        assert_eq!(zone[0]["spec"]["records"][0]["name"], "www.dev.example.org.");
    }
}

#[test]
fn a_character_that_an_editor_has_put_in_a_text_gets_a_warning() {
    for (name, content) in [
        ("example.org.zone", "@ TXT “verification=abc”"),
        ("example.org.zone", "@ TXT \"v=spf1\u{a0}-all\""),
        ("example.org.yaml", "'':\n  type: TXT\n  value: >\n    v=spf1 -all\n"),
    ] {
        assert!(warnings(name, content)[0].contains("the value has"), "{content}");
    }
}
