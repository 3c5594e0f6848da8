//! The style sheet, the script and the icon.

use std::sync::LazyLock;

use actiond_core::digest::Digest;
use actiond_gate::{Code, Refusal};
use axum::extract::Path;
use axum::response::IntoResponse;
use http::header::{CACHE_CONTROL, CONTENT_TYPE};

use super::site::Site;
use crate::problem::Answer;

const STYLE: &str = concat!(include_str!("assets/base.css"), include_str!("assets/pages.css"));
const FILES: [(&str, &str, &str); 3] = [
    ("inbox.css", "text/css; charset=utf-8", STYLE),
    ("inbox.js", "text/javascript; charset=utf-8", include_str!("assets/inbox.js")),
    ("icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];

/// In every link, so that browsers can keep the files until an upgrade changes one.
static VERSION: LazyLock<String> = LazyLock::new(|| hex::encode(Digest::of(FILES.map(|it| it.2).concat()).prefix()));

pub(super) fn link(site: &Site, name: &str) -> String {
    site.to(&format!("/assets/{name}?v={}", *VERSION))
}

pub(super) async fn serve(Path(name): Path<String>) -> Answer {
    let file = FILES.into_iter().find(|file| file.0 == name);
    let (_, kind, content) = file.ok_or_else(|| Refusal::new(Code::NotFound, "there is no such file"))?;
    Ok(([(CONTENT_TYPE, kind), (CACHE_CONTROL, "public, max-age=31536000, immutable")], content).into_response())
}
