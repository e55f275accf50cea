kind: route53_zone
name: example.org
account: prod
spec:
  records:
    - {name: www, type: A, values: [192.0.2.1, 192.0.2.2]}
    - {name: www, type: AAAA, values: ["2001:db8::1"]}
    # A CNAME cannot be at the apex, but an alias can.
    - {name: "@", type: A, alias: {name: www}}
    - {name: "*.preview", type: CNAME, ttl: 60, values: [www.example.org.]}
    - {name: "@", type: MX, ttl: 3600, values: ["10 mx.example.net."]}
    # A TXT value is the plain text, with no quotes, escapes or splitting.
    - {name: "@", type: TXT, values: ["v=spf1 mx -all"]}
    - {name: _dmarc, type: TXT, values: ["v=DMARC1; p=reject"]}
