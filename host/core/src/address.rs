//! Which network addresses an upstream may be reached at.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use url::{Host, Url};

/// How far inside the network the operator has said that an upstream lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    Public,
    /// The URL itself names this machine.
    Loopback,
    /// `allow_private = true`.
    Private,
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum AddressError {
    #[error("{0} is a link-local, metadata or reserved address, which is never dialled")]
    Reserved(IpAddr),
    #[error("{0} is not a loopback address")]
    NotLoopback(IpAddr),
    #[error("{0} is a private address; set `allow_private = true` if that is intended")]
    Private(IpAddr),
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum UrlError {
    #[error("plain `http` needs a loopback URL or `allow_private = true`; use `https`")]
    Cleartext,
    #[error("the URL must start with `https://`")]
    Scheme,
    #[error("the URL takes no user, password or fragment; credentials go in the secrets folder")]
    HoldsCredential,
    #[error(transparent)]
    Address(#[from] AddressError),
}

#[derive(PartialEq)]
enum Class {
    Public,
    Loopback,
    Private,
    Never,
}

impl Reach {
    pub fn of(url: &Url, allow_private: bool) -> Self {
        match (allow_private, is_loopback(url)) {
            (true, _) => Self::Private,
            (false, true) => Self::Loopback,
            (false, false) => Self::Public,
        }
    }

    pub fn permits(self, address: IpAddr) -> Result<(), AddressError> {
        match (classify(address), self) {
            (Class::Never, _) => Err(AddressError::Reserved(address)),
            (_, Self::Private) | (Class::Public, Self::Public) | (Class::Loopback, Self::Loopback) => Ok(()),
            (_, Self::Loopback) => Err(AddressError::NotLoopback(address)),
            _ => Err(AddressError::Private(address)),
        }
    }
}

/// Checks a URL that actiond will dial.
pub fn check_url(url: &Url, allow_private: bool) -> Result<(), UrlError> {
    let reach = Reach::of(url, allow_private);
    match url.scheme() {
        "https" => {}
        "http" if reach != Reach::Public => {}
        "http" => return Err(UrlError::Cleartext),
        _ => return Err(UrlError::Scheme),
    }
    if !url.username().is_empty() || url.password().is_some() || url.fragment().is_some() {
        return Err(UrlError::HoldsCredential);
    }
    Ok(literal(url).map_or(Ok(()), |ip| reach.permits(ip))?)
}

pub fn is_loopback(url: &Url) -> bool {
    url.host_str() == Some("localhost") || literal(url).is_some_and(|ip| classify(ip) == Class::Loopback)
}

/// The address, when the URL names one rather than a host.
pub fn literal(url: &Url) -> Option<IpAddr> {
    match url.host()? {
        Host::Ipv4(ip) => Some(ip.into()),
        Host::Ipv6(ip) => Some(ip.into()),
        Host::Domain(_) => None,
    }
}

fn classify(address: IpAddr) -> Class {
    match address.to_canonical() {
        IpAddr::V4(ip) => classify_v4(ip),
        IpAddr::V6(ip) => classify_v6(ip),
    }
}

fn classify_v4(ip: Ipv4Addr) -> Class {
    match ip.octets() {
        [127, ..] => Class::Loopback,
        // The last three are cloud metadata services outside the link-local range.
        [0 | 224.., ..] | [169, 254, ..] | [100, 100, 100, 200] | [192, 0, 0, 192] | [168, 63, 129, 16] => Class::Never,
        [10, ..] | [172, 16..=31, ..] | [192, 168, ..] | [100, 64..=127, ..] => Class::Private,
        [192, 0, 0, _] | [198, 18..=19, ..] => Class::Private,
        _ if ip.is_documentation() => Class::Private,
        _ => Class::Public,
    }
}

fn classify_v6(ip: Ipv6Addr) -> Class {
    let carried = |high: u16, low: u16| match classify_v4((u32::from(high) << 16 | u32::from(low)).into()) {
        Class::Loopback => Class::Private,
        class => class,
    };
    match ip.segments() {
        [0, 0, 0, 0, 0, 0, 0, 1] => Class::Loopback,
        // NAT64 and 6to4 lead to the IPv4 address that they carry.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => carried(high, low),
        [0 | 0xfe80..=0xfebf | 0xff00.., ..] | [0xfd00, 0xec2, ..] => Class::Never,
        [0x2001, 0 | 0xdb8, ..] => Class::Private,
        [0x2000..=0x3fff, ..] => Class::Public,
        _ => Class::Private,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_reach_permits_only_its_addresses() {
        let cases = [
            ("93.184.216.34 2606:4700::1 64:ff9b::5db8:d822", [true, false, true]),
            ("127.0.0.1 127.9.9.9 ::1 ::ffff:127.0.0.1", [false, true, true]),
            ("10.0.0.1 172.31.0.1 192.168.1.1 100.64.0.1 fc00::1", [false, false, true]),
            ("::ffff:10.0.0.1 64:ff9b::a00:1 2002:7f00:1::", [false, false, true]),
            ("169.254.169.254 fe80::1 ::ffff:169.254.169.254 64:ff9b::a9fe:a9fe", [false; 3]),
            ("0.0.0.0 :: 224.0.0.1 255.255.255.255 fd00:ec2::254 100.100.100.200", [false; 3]),
        ];
        for (addresses, expected) in cases {
            for address in addresses.split(' ') {
                let permitted = [Reach::Public, Reach::Loopback, Reach::Private]
                    .map(|reach| reach.permits(address.parse().unwrap()).is_ok());
                assert_eq!(permitted, expected, "{address}");
            }
        }
    }
}
