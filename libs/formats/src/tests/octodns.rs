use super::*;

#[test]
fn an_octodns_file_reads_the_same_as_the_equivalent_resource() {
    let octodns = r#"
'':
  - {type: MX, values: [{preference: 10, exchange: mx.example.net}, {priority: 20, value: b.example.net.}]}
  - {type: CAA, value: {tag: issue, value: ;}}
  - type: Route53Provider/ALIAS
    ttl: 942942942
    values:
      - {type: A, name: kind, hosted-zone-id: null}
      - {type: AAAA, name: d1.example.net., hosted-zone-id: Z1, evaluate-target-health: yes}
kind: &host {type: A, ttl: '60', value: 192.0.2.1}
010: {<<: *host, ttl: 5}
example.org: {type: TXT, value: 'v=DKIM1\; p=ab""cd', octodns: {lenient: true}}
_sip._tcp: {type: SRV, value: {priority: 1, weight: 2, port: 3, target: sip.example.org.}}
old: {type: SSHFP, octodns: {ignored: true}}
"#;
    let own = r#"
kind: route53_zone
name: example.org
spec:
  records:
    - {name: "@", type: MX, ttl: 3600, values: [10 mx.example.net, 20 b.example.net.]}
    - {name: "@", type: CAA, ttl: 3600, values: ['0 issue ";"']}
    - {name: "@", type: A, alias: {name: kind}}
    - {name: "@", type: AAAA, alias: {name: d1.example.net, zone_id: Z1, evaluate_target_health: true}}
    - {name: kind, type: A, ttl: 60, values: [192.0.2.1]}
    - {name: "010", type: A, ttl: 5, values: [192.0.2.1]}
    - {name: example.org.example.org., type: TXT, ttl: 3600, values: [v=DKIM1; p=abcd]}
    - {name: _sip._tcp, type: SRV, ttl: 3600, values: [1 2 3 sip.example.org.]}
  ignored: [{name: old, type: SSHFP}]
"#;
    assert_eq!(read_file("example.org.yaml", octodns).unwrap(), read_file("a.yaml", own).unwrap());
}

#[test]
fn an_omitted_octodns_name_is_the_apex() {
    let zone = read_file("example.org.yaml", ": {type: TXT, value: x}").unwrap();
    assert_eq!(zone[0]["spec"]["records"][0]["name"], "example.org.");
}

#[test]
fn an_octodns_file_that_is_not_named_for_its_zone_needs_the_option() {
    let folder = folder(&[("records.yaml", "www: {type: A, value: 192.0.2.1}")]);
    assert!(read_folder(&folder, &options()).unwrap_err().contains("pass --zone"));
    let options = Options { zone: Some("Example.org.".to_owned()), ..options() };
    assert_eq!(names(read_folder(&folder, &options).unwrap()), ["example.org"]);
}

#[test]
fn every_structured_value_is_read() {
    let octodns = r#"
'': {type: ALIAS, value: www.example.org.}
www: [{type: A, value: 192.0.2.1}, {type: AAAA, value: '2001:db8::1'}]
a:
  - {type: DS, value: {key_tag: 1, algorithm: 13, digest_type: 2, digest: 00AB}}
  - {type: SSHFP, value: {algorithm: 4, fingerprint_type: 2, fingerprint: 0010}}
  - {type: TLSA, value: {certificate_usage: 3, selector: 1, matching_type: 1, certificate_association_data: 1e30}}
  - {type: NAPTR, value: {order: 1, preference: 2, flags: s, service: SIP+D2U, regexp: '', replacement: sip.example.org.}}
  - {type: SPF, value: a\; b}
  - {type: MX, value: {priority: 1, exchange: mx.example.org.}}
  - {type: HTTPS, value: {svcpriority: 1, targetname: ., svcparams: {port: 8443, no-default-alpn: null, alpn: [h3, h2]}}}
b: {type: DS, value: {flags: 1, protocol: 13, algorithm: 2, public_key: 00ab}}
"#;
    let own = r#"
    - {name: "@", type: A, alias: {name: www}}
    - {name: "@", type: AAAA, alias: {name: www}}
    - {name: www, type: A, ttl: 3600, values: [192.0.2.1]}
    - {name: www, type: AAAA, ttl: 3600, values: ['2001:db8::1']}
    - {name: a, type: DS, ttl: 3600, values: [1 13 2 00ab]}
    - {name: a, type: SSHFP, ttl: 3600, values: [4 2 0010]}
    - {name: a, type: TLSA, ttl: 3600, values: [3 1 1 1e30]}
    - {name: a, type: NAPTR, ttl: 3600, values: ['1 2 "S" "SIP+D2U" "" sip.example.org.']}
    - {name: a, type: SPF, ttl: 3600, values: [a; b]}
    - {name: a, type: MX, ttl: 3600, values: [1 mx.example.org.]}
    - {name: a, type: HTTPS, ttl: 3600, values: ['1 . alpn=h3,h2 no-default-alpn port=8443']}
    - {name: b, type: DS, ttl: 3600, values: [1 13 2 00ab]}"#;
    assert_eq!(read_file("example.org.yaml", octodns).unwrap(), own_zone(own));
}

#[test]
fn unsupported_features_are_reported() {
    let octodns = "a: {type: A, value: 192.0.2.1, dynamic: {pools: {}}}\n\
                   b: {type: LOC, value: {lat_degrees: 1}}\n\
                   c: {type: A, value: 192.0.2.1, tll: 5}\n\
                   '': {type: ALIAS, value: elsewhere.example.net.}\n";
    let causes =
        [r#""dynamic" is not"#, r#"no record type "LOC""#, r#"mean "ttl"?"#, "an ALIAS must"];
    assert_each_line_has(&errors("example.org.yaml", octodns), &causes);
    assert_eq!(
        errors("example.org.yaml", "d: !include other.yaml"),
        ["example.org.yaml:1: the tag !include is not supported"]
    );
    assert_eq!(
        warnings(
            "example.org.yaml",
            "a: {type: TXT, value: x, octodns: {healthcheck: {port: 80}}}"
        ),
        [r#"example.org.yaml:1: the octoDNS setting "healthcheck" has no effect here"#]
    );
}

#[test]
fn the_zone_option_joins_a_folder_s_files() {
    let files = [
        ("$example.org.yaml", "'': {type: ALIAS, value: api.eu.example.org.}"),
        ("api.eu.yaml", "api.eu: {type: A, value: 192.0.2.1}"),
    ];
    let joining =
        Options { zone: Some("example.org".to_owned()), default_ttl: Some(60), ..options() };
    let own = " [{name: '@', type: A, alias: {name: api.eu}}, {name: api.eu, type: A, ttl: 60, values: [192.0.2.1]}]";
    assert_eq!(read_folder(&folder(&files), &joining).unwrap(), own_zone(own));
    assert_each_line_has(&errors(files[1].0, files[1].1), &["a part of a split zone"]);

    let twice = read_folder(&folder(&[files[1], ("z.yaml", files[1].1)]), &joining).unwrap_err();
    assert!(twice.starts_with("z.yaml:1: duplicate record set"), "{twice}");
}

#[test]
fn the_files_of_two_zones_are_not_joined() {
    let www = "www: {type: A, value: 192.0.2.1}";
    let folder =
        folder(&[("example.org.yaml", www), ("example.net.yaml", &www.replace("www", "x"))]);
    let options = Options { zone: Some("example.org".into()), ..options() };
    assert!(read_folder(&folder, &options).unwrap_err().contains("would join the files of"));
}
