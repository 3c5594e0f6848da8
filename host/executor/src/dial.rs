//! Address checks. They sit inside the client's resolver, so the address that is dialled is the one
//! that was checked, and a name that changes its answer gains nothing.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use actiond_core::address::Reach;
use actiond_net::NetError;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use url::Url;

/// A URL that names an address outright skips the resolver; the settings have checked those.
pub(crate) fn checked(
    builder: reqwest::ClientBuilder,
    url: &Url,
    allow_private: bool,
    proxy: Option<&Url>,
) -> Result<reqwest::ClientBuilder, NetError> {
    let (builder, reach) = match proxy {
        // Only the proxy is dialled, and the operator chose it. It resolves the upstream's name.
        Some(proxy) => (builder.proxy(reqwest::Proxy::all(proxy.clone())?), Reach::Private),
        None => (builder, Reach::of(url, allow_private)),
    };
    Ok(builder.dns_resolver(Arc::new(Checked { reach, look_up: system_lookup })))
}

async fn system_lookup(host: String) -> io::Result<Vec<SocketAddr>> {
    Ok(tokio::net::lookup_host((host, 0)).await?.collect())
}

struct Checked<F> {
    reach: Reach,
    look_up: F,
}

impl<F, Found> Resolve for Checked<F>
where
    F: Fn(String) -> Found + Send + Sync,
    Found: Future<Output = io::Result<Vec<SocketAddr>>> + Send + 'static,
{
    fn resolve(&self, name: Name) -> Resolving {
        let reach = self.reach;
        let host = name.as_str().to_owned();
        let found = (self.look_up)(host.clone());
        Box::pin(async move {
            let mut found = found.await.map_err(|error| format!("{host} cannot be looked up: {error}"))?;
            let refusal = found.iter().find_map(|address| reach.permits(address.ip()).err());
            found.retain(|address| reach.permits(address.ip()).is_ok());
            match refusal {
                Some(why) if found.is_empty() => Err(format!("{host} is refused: {why}").into()),
                _ => Ok(Box::new(found.into_iter()) as Addrs),
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn resolve(reach: Reach, answers: &'static [&str]) -> Result<Vec<String>, String> {
        let look_up =
            move |_| async move { Ok(answers.iter().map(|ip| SocketAddr::new(ip.parse().unwrap(), 0)).collect()) };
        let found = Checked { reach, look_up }.resolve("api.test".parse().unwrap()).await;
        found.map(|found| found.map(|address| address.ip().to_string()).collect()).map_err(|why| why.to_string())
    }

    #[tokio::test]
    async fn only_permitted_addresses_reach_the_dialler() {
        assert_eq!(resolve(Reach::Public, &["10.0.0.1", "93.184.216.34", "::1"]).await.unwrap(), ["93.184.216.34"]);
        assert!(resolve(Reach::Public, &["127.0.0.1"]).await.unwrap_err().contains("allow_private"));
        assert_eq!(resolve(Reach::Private, &["10.0.0.1"]).await.unwrap(), ["10.0.0.1"]);
        assert!(resolve(Reach::Private, &["169.254.169.254"]).await.unwrap_err().contains("never dialled"));
    }
}
