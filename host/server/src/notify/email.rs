//! Plain-text mail over SMTP. It links to the proposal's page and holds nothing that decides, so a
//! scanner may fetch every link.

use super::mail_token::access_token;
use actiond_config::notify::{Email, Route};
use actiond_core::text::excerpt;
use actiond_net::tls::read_certificates;
use actiond_net::{NetError, has_unknown_issuer};
use actiond_secrets::{ExposeSecret, SecretString, ServerSecrets};
use lettre::message::Mailbox;
use lettre::message::header::{ContentType, HeaderName, HeaderValue};
use lettre::transport::smtp::authentication::{Credentials, Mechanism};
use lettre::transport::smtp::client::{Certificate, Tls, TlsParameters};
use lettre::transport::smtp::extension::ClientId;
use lettre::transport::smtp::{Error, SMTP_PORT, SUBMISSION_PORT, SUBMISSIONS_PORT};
use lettre::{AsyncSmtpTransport, AsyncTransport, Tokio1Executor};

use super::channel::{Sent, Undelivered};
use super::message::{Message, Notification};

/// Servers refuse large mail, and the page shows everything.
const LONGEST_SECTION: usize = 20_000;

pub(super) async fn send(
    route: &Route,
    channel: &Email,
    secrets: &ServerSecrets,
    notification: &Notification<'_>,
) -> Result<Sent, Undelivered> {
    let recipient = channel.to.iter().find(|to| to.0.email.to_string() == notification.notice.recipient);
    let Some(recipient) = recipient.filter(|_| !notification.is_stale()) else { return Ok(Sent::Needless) };
    let mail = compose(&channel.from.0, &recipient.0, notification)?;
    let host = channel.server.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let (tls, port) = match channel.server.scheme() {
        "smtps" => (Tls::Wrapper(tls(route, host)?), SUBMISSIONS_PORT),
        _ if channel.plaintext => (Tls::None, SMTP_PORT),
        _ => (Tls::Required(tls(route, host)?), SUBMISSION_PORT),
    };
    let transport = AsyncSmtpTransport::<Tokio1Executor>::builder_dangerous(host);
    // Relays turn away the library's own greeting, which is `[127.0.0.1]`.
    let hello = ClientId::Domain(channel.hello_name.as_deref().unwrap_or(channel.from.0.email.domain()).into());
    let mut transport = transport.tls(tls).port(channel.server.port().unwrap_or(port)).hello_name(hello);
    let mut password = channel.secret.as_ref().map(|name| secrets.read(name)).transpose()?;
    if let (Some(oauth), Some(client_secret)) = (&channel.oauth, &password) {
        password = Some(access_token(route, oauth, client_secret, secrets).await?);
        transport = transport.authentication(vec![Mechanism::Xoauth2]);
    }
    if let (Some(username), Some(password)) = (&channel.username, &password) {
        transport = transport.credentials(Credentials::new(username.clone(), password.expose_secret().into()));
    }
    let sent = transport.build::<Tokio1Executor>().send(mail).await;
    sent.map(|_| Sent::Delivered).map_err(|error| explain(&error, password.as_ref()))
}

fn tls(route: &Route, host: &str) -> Result<TlsParameters, Undelivered> {
    let mut builder = TlsParameters::builder(host.into());
    for certificate in route.ca_file.as_deref().map(read_certificates).transpose()?.unwrap_or_default() {
        builder =
            builder.add_root_certificate(Certificate::from_der(certificate.to_vec()).map_err(|it| explain(&it, None))?);
    }
    builder.build_rustls().map_err(|error| explain(&error, None))
}

fn explain(error: &Error, password: Option<&SecretString>) -> Undelivered {
    let mut words = error.to_string();
    if let Some(password) = password {
        words = words.replace(password.expose_secret(), "[secret]");
    }
    match error.status().map(u16::from) {
        // The server's own words are left out here, since they can quote what it was sent.
        Some(code @ (454 | 500 | 501 | 530..=538)) => Undelivered::MailSignIn(code),
        _ if has_unknown_issuer(error) => NetError::UnknownIssuer.into(),
        _ if error.is_client() => Undelivered::MailUnsupported(words),
        _ => Undelivered::MailRefused(words),
    }
}

fn compose(from: &Mailbox, to: &Mailbox, notification: &Notification) -> Result<lettre::Message, lettre::error::Error> {
    let message = notification.message();
    let notice = notification.notice;
    let id = |local: &str| format!("<{local}@{}>", from.email.domain());
    let automatic = HeaderValue::new(HeaderName::new_from_ascii_str("Auto-Submitted"), "auto-generated".into());
    let mail = lettre::Message::builder()
        .from(from.clone())
        .to(to.clone())
        .subject(format!("{}: {}", message.headline, excerpt(&message.subject, 120)).replace("=?", "= ?"))
        // The id is the same on every attempt, so that mailboxes drop a repeat.
        .message_id(Some(id(&notice.id)))
        .raw_header(automatic)
        .header(ContentType::TEXT_PLAIN);
    // This header threads all the mail about one proposal.
    let mail = notice.proposal_id.iter().fold(mail, |mail, proposal| mail.references(id(proposal)));
    mail.body(body(&message, &notification.link))
}

/// The gate's link comes before any text of the agent's, which may hold links too.
fn body(message: &Message, link: &str) -> String {
    let shown = |text: &str| match excerpt(text, LONGEST_SECTION) {
        cut if cut != text => format!("{cut}\n  (shortened; the page shows all of it)"),
        whole => whole.into_owned(),
    };
    let mut body = format!("{}\n{link}\n\n{}\n", message.headline, shown(&message.subject));
    for section in &message.sections {
        body.push_str(&format!("\n{}\n  {}\n", section.title, shown(&section.lines.join("\n  "))));
    }
    body
}
