//! The inbox.

mod browser;
mod connections;
mod decisions;
mod edits;
mod lists;
mod logins;
mod mishaps;
mod providers;
mod sign_on;
mod stats;

use crate::support::*;

/// Someone logged in to the inbox, without a browser.
struct Visit<'a> {
    gate: &'a Gate,
    cookie: String,
}

fn form(gate: &Gate, path: &str, fields: &[(&str, &str)]) -> reqwest::RequestBuilder {
    let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    gate.http.post(format!("{}{path}", gate.review_url)).body(body)
}

impl<'a> Visit<'a> {
    async fn start(gate: &'a Gate, token: &str) -> Self {
        let answer = Answer::to(form(gate, "/login", &[("token", token)])).await;
        Self { gate, cookie: answer.headers["set-cookie"].to_str().unwrap().split(';').next().unwrap().into() }
    }

    async fn get(&self, path: &str) -> Answer {
        Answer::to(self.gate.http.get(format!("{}{path}", self.gate.review_url)).header("cookie", &self.cookie)).await
    }

    /// The first group of each match of `pattern` in the page.
    async fn find(&self, path: &str, pattern: &str) -> Vec<String> {
        let (page, pattern) = (self.get(path).await.expect(200), regex::Regex::new(pattern).unwrap());
        pattern.captures_iter(page.as_str().unwrap()).map(|found| found[1].replace("&amp;", "&")).collect()
    }

    async fn form_key(&self) -> String {
        self.find("/", r#"name="form_key" value="(\w+)""#).await.remove(0)
    }

    async fn approve(&self, proposal: &Value) -> Answer {
        let (key, path) = (self.form_key().await, format!("/proposals/{}/approve", id(proposal)));
        Answer::to(self.post(&path, &[("form_key", &key), ("intent_hash", proposal["intent_hash"].as_str().unwrap())]))
            .await
    }

    fn post(&self, path: &str, fields: &[(&str, &str)]) -> reqwest::RequestBuilder {
        form(self.gate, path, fields).header("cookie", &self.cookie)
    }
}

/// Puts `count` rows that match nothing between the proposals so far and any time to come.
fn lengthen_history(site: &Site, count: usize) {
    let insert = "WITH RECURSIVE counter (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counter WHERE n < CAST(?1 AS INTEGER))
        INSERT INTO proposals SELECT 'f' || (10000000 + n), 1, 'succeeded', 0, '', 'filler', NULL, 'rival', '', 'other', '', NULL
        FROM counter";
    site.sql(insert, &[&count.to_string()]);
}
