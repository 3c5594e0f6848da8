//! Finds out, without sending anything, whether a route could send.

use actiond_config::notify::Route;
use actiond_net::tls::read_certificates;
use actiond_secrets::ServerSecrets;

use super::channel::Undelivered;
use super::{slack, webhook};

pub fn check_route(route: &Route, secrets: &ServerSecrets) -> Result<(), Undelivered> {
    for name in route.secret_names() {
        secrets.read(name)?;
    }
    if let Some(file) = &route.ca_file {
        read_certificates(file)?;
    }
    if let Some(channel) = &route.slack {
        slack::check_tokens(channel, secrets)?;
    }
    if let Some(channel) = &route.webhook {
        webhook::keys(channel, secrets)?;
    }
    Ok(())
}
