//! A handler's request, taken apart without repairing anything in it.

use std::cell::OnceCell;
use std::sync::Arc;

use serde_json::Value;
use url::Url;

use super::error::{Malformed, Mismatch};
use super::fields::Pairs;
use super::message::Request;
use super::multipart::{self, Part};
use crate::json::{self, JsonError};
use crate::percent::decode;
use crate::upstream::Upstream;

pub(super) struct Parsed<'a> {
    pub method: &'a str,
    pub query: Pairs,
    /// Names are lower-case.
    pub headers: Pairs,
    pub body: &'a bytes::Bytes,
    /// Parsed at most once, however many rules and items the request is held to.
    form: OnceCell<Option<Pairs>>,
    json: OnceCell<Result<Option<Value>, Arc<JsonError>>>,
    parts: OnceCell<Option<Vec<Part>>>,
    origin: Url,
    segments: Vec<String>,
}

impl<'a> Parsed<'a> {
    pub fn new(request: &'a Request) -> Result<Self, Malformed> {
        if request.url.contains(|c: char| c.is_control() || c == '#') {
            return Err(Malformed::Unencoded);
        }
        let (address, query) = request.url.split_once('?').unwrap_or((&request.url, ""));
        let (scheme, rest) = address.split_once("://").ok_or(Malformed::NotAbsolute)?;
        // `Url` would resolve `..` and turn `\` into `/`, so it is given the origin alone.
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        if authority.contains(['@', '\\']) {
            return Err(Malformed::Host);
        }
        Ok(Self {
            method: &request.method,
            query: parse_pairs(query.as_bytes()).ok_or(Malformed::NotText("query"))?,
            headers: request.headers.iter().map(|(name, value)| (name.to_ascii_lowercase(), value.clone())).collect(),
            body: &request.body,
            form: OnceCell::new(),
            json: OnceCell::new(),
            parts: OnceCell::new(),
            origin: Url::parse(&format!("{scheme}://{authority}")).map_err(|_| Malformed::NotAbsolute)?,
            segments: path.split('/').skip(1).map(decode).collect::<Option<_>>().ok_or(Malformed::NotText("path"))?,
        })
    }

    pub fn form(&self) -> Result<&Pairs, Mismatch> {
        self.form.get_or_init(|| parse_pairs(self.body)).as_ref().ok_or(Mismatch::NotAForm)
    }

    pub fn parts(&self) -> Result<&[Part], Mismatch> {
        let parse = || {
            let (_, content_type) = self.headers.iter().find(|(name, _)| name == "content-type")?;
            multipart::parse(content_type, self.body.clone())
        };
        self.parts.get_or_init(parse).as_deref().ok_or(Mismatch::NotMultipart)
    }

    /// `None` when there is no body.
    pub fn json(&self) -> Result<Option<&Value>, Mismatch> {
        let parse = || (!self.body.is_empty()).then(|| json::parse_request(self.body)).transpose().map_err(Arc::new);
        self.json.get_or_init(parse).as_ref().map(Option::as_ref).map_err(|why| Mismatch::NotJson(why.clone()))
    }

    /// The path's decoded segments below the upstream's base path.
    pub fn below(&self, upstream: &Upstream) -> Result<Vec<&str>, Mismatch> {
        let base = upstream.url.path().trim_end_matches('/').split('/').skip(1);
        let mut segments = self.segments.iter();
        let inside = self.origin.origin() == upstream.url.origin()
            && base.map(decode).all(|expected| expected.is_some() && expected.as_ref() == segments.next());
        if !inside {
            return Err(Mismatch::Upstream(upstream.base_url().into()));
        }
        Ok(segments.map(String::as_str).collect())
    }
}

/// Reads a query or form. Bytes that are not UTF-8 are refused, not replaced.
fn parse_pairs(encoded: &[u8]) -> Option<Pairs> {
    let text = std::str::from_utf8(encoded).ok()?.replace('+', " ");
    let pair = |pair: &str| {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        decode(name).zip(decode(value))
    };
    text.split('&').filter(|pair| !pair.is_empty()).map(pair).collect()
}
