//! The ids of network objects and hosted zones, and CIDR blocks.

use ipnet::IpNet;

use crate::text::text_type;

macro_rules! id_types {
    ($($name:ident: $what:literal, $prefix:literal;)+) => {$(
        text_type! {
            #[doc = concat!("The id of ", $what, ".")]
            $name, |text| id(text, $what, $prefix)
        }
    )+};
}

id_types! {
    GatewayId: "a transit gateway", "tgw-";
    GatewayTableId: "a transit gateway's route table", "tgw-rtb-";
    RouteTableId: "a route table", "rtb-";
    SubnetId: "a subnet", "subnet-";
    VpcId: "a VPC", "vpc-";
}

fn id(text: &str, what: &str, prefix: &str) -> Result<String, String> {
    let id = text.trim().to_ascii_lowercase();
    let is_hex = |rest: &str| {
        (8..=32).contains(&rest.len()) && rest.bytes().all(|byte| byte.is_ascii_hexdigit())
    };
    match id.strip_prefix(prefix).is_some_and(is_hex) {
        true => Ok(id),
        false => {
            Err(format!("{text:?} is not the id of {what}, such as {prefix}0123456789abcdef0"))
        }
    }
}

text_type! {
    /// A block of IPv4 or IPv6 addresses, such as `10.0.0.0/8`.
    Cidr, |text| match text.trim().parse::<IpNet>() {
        Ok(block) if block == block.trunc() => Ok(block.to_string()),
        Ok(block) => Err(format!("{text:?} has host bits set; did you mean \"{}\"?", block.trunc())),
        Err(_) => Err(format!("{text:?} is not a CIDR block such as 10.0.0.0/8")),
    }
}

impl Cidr {
    pub fn is_ipv6(&self) -> bool {
        self.0.contains(':')
    }

    /// Whether it has every address of `other`.
    pub fn covers(&self, other: &Self) -> bool {
        let [outer, inner] = [self, other].map(|it| it.0.parse::<IpNet>().ok());
        outer.zip(inner).is_some_and(|(outer, inner)| outer.contains(&inner))
    }
}

text_type! {
    /// The id of a hosted zone.
    ZoneId, |text| {
        let id = text.strip_prefix("/hostedzone/").unwrap_or(text);
        if (1..=32).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            Ok(id.to_owned())
        } else {
            Err(format!("{text:?} is not a hosted zone id such as Z2FDTNDATAQYW2"))
        }
    }
}
