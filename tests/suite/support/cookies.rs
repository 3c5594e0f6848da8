//! The cookies that a browser would keep.

use std::collections::BTreeMap;

use super::Answer;

/// Each `name=value`, by name.
#[derive(Default)]
pub struct Cookies(pub BTreeMap<String, String>);

impl Cookies {
    pub async fn send(&mut self, request: reqwest::RequestBuilder) -> Answer {
        let answer = Answer::to(request.header("cookie", Vec::from_iter(self.0.values().cloned()).join("; "))).await;
        for cookie in answer.headers.get_all("set-cookie") {
            let pair = cookie.to_str().unwrap().split(';').next().unwrap();
            self.0.insert(pair.split('=').next().unwrap().to_owned(), pair.to_owned());
        }
        answer
    }
}
