//! The addresses that confined code may connect to.

use std::fs;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs, UdpSocket};
use std::sync::OnceLock;

use crate::Endpoint;

const DNS_PORT: u16 = 53;
/// Where a cloud gives a machine its credentials, besides the link-local ranges.
const CREDENTIAL_ENDPOINTS: [IpAddr; 5] = [
    // EC2, EKS Pod Identity and Compute Engine over IPv6.
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x23)),
    IpAddr::V6(Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254)),
    // Azure's platform address, and Alibaba Cloud's.
    IpAddr::V4(Ipv4Addr::new(168, 63, 129, 16)),
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
];

/// The denied endpoints. A name is resolved when its port is first asked for.
#[derive(Debug)]
pub(crate) struct Network(Vec<(Endpoint, OnceLock<Vec<IpAddr>>)>);

impl Network {
    pub(crate) fn new(denied: &[Endpoint]) -> Self {
        Self(denied.iter().map(|endpoint| (endpoint.clone(), OnceLock::new())).collect())
    }

    pub(crate) fn allows(&self, address: SocketAddr) -> bool {
        let (ip, port) = (address.ip().to_canonical(), address.port());
        if is_credential_endpoint(ip) {
            // The same addresses resolve names.
            return port == DNS_PORT;
        }
        let on_port = self.0.iter().filter(|(endpoint, _)| endpoint.port == port);
        let mut denied = on_port.flat_map(|(endpoint, ips)| ips.get_or_init(|| endpoint.resolve()));
        !denied.any(|denied| may_be_one_server(*denied, ip, port))
    }
}

impl Endpoint {
    fn resolve(&self) -> Vec<IpAddr> {
        let found = (self.host.trim_matches(['[', ']']), self.port).to_socket_addrs();
        found.into_iter().flatten().map(|address| address.ip().to_canonical()).collect()
    }
}

fn is_credential_endpoint(ip: IpAddr) -> bool {
    match ip {
        _ if CREDENTIAL_ENDPOINTS.contains(&ip) => true,
        IpAddr::V4(ip) => ip.is_link_local(),
        IpAddr::V6(ip) => ip.is_unicast_link_local(),
    }
}

/// A server on this machine may listen on several of its addresses. Only the further loopback
/// addresses, such as 127.0.0.2, are taken to be another server's.
fn may_be_one_server(denied: IpAddr, ip: IpAddr, port: u16) -> bool {
    if denied == ip || !(is_local(denied) && is_local(ip)) {
        return denied == ip;
    }
    let is_further = |ip: IpAddr| ip.is_ipv4() && ip.is_loopback() && ip != Ipv4Addr::LOCALHOST;
    !(is_further(ip) || is_further(denied)) || listens_on_every_address(port)
}

fn is_local(ip: IpAddr) -> bool {
    ip.is_loopback() || ip.is_unspecified() || UdpSocket::bind((ip, 0)).is_ok()
}

fn listens_on_every_address(port: u16) -> bool {
    let wildcards = [("tcp", 8), ("tcp6", 32)];
    wildcards.into_iter().any(|(table, digits)| {
        let table = fs::read_to_string(format!("/proc/self/net/{table}")).unwrap_or_default();
        table.contains(&format!(": {}:{port:04X} ", "0".repeat(digits)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// These tests only ask. Nothing is connected to.
    fn allows(denied: &str, address: &str) -> bool {
        let endpoint = Endpoint { host: denied.to_owned(), port: 1 };
        Network::new(&[endpoint]).allows(address.parse().unwrap())
    }

    #[test]
    fn credential_endpoints_are_denied_in_every_spelling_but_still_resolve_names() {
        for host in
            ["169.254.169.254", "169.254.170.2", "[::ffff:169.254.169.254]", "[fd00:ec2::254]"]
        {
            assert!(!allows("192.0.2.1", &format!("{host}:80")), "{host}");
            assert!(allows("192.0.2.1", &format!("{host}:53")), "{host}");
        }
    }

    #[test]
    fn a_remote_server_is_denied_by_its_address_and_its_port_together() {
        let verdicts = ["192.0.2.1:1", "[::ffff:192.0.2.1]:1", "192.0.2.1:2", "192.0.2.2:1"];
        assert_eq!(verdicts.map(|it| allows("192.0.2.1", it)), [false, false, true, true]);
    }

    #[test]
    fn a_local_server_is_denied_under_each_of_its_usual_addresses() {
        for address in ["127.0.0.1:1", "[::1]:1", "0.0.0.0:1", "[::]:1"] {
            assert!(!allows("127.0.0.1", address), "{address}");
        }
        assert!(allows("127.0.0.1", "127.0.0.2:1"));
    }
}
