//! `github.pr.merge`: merges a pull request if its head and base are the approved ones.

use actiond_sdk::{Call, Failure, Request, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

actiond_sdk::handler!(merge);

#[derive(Deserialize)]
struct Params {
    repo: String,
    number: u64,
    sha: String,
    base: String,
    method: String,
}

#[derive(Deserialize)]
struct Pull {
    state: String,
    merged: bool,
    head: Branch,
    base: Branch,
}

#[derive(Deserialize)]
struct Branch {
    #[serde(rename = "ref")]
    name: String,
    sha: String,
}

#[derive(Deserialize)]
struct Merge {
    merged: bool,
    sha: Option<String>,
    message: String,
}

#[derive(Deserialize)]
struct ApiError {
    message: String,
}

fn merge(call: &Call, params: Params) -> Result<Value> {
    let github = call.upstream("github")?;
    let number = params.number.to_string();
    let pull = || ["repos"].into_iter().chain(params.repo.split('/')).chain(["pulls", &number]);

    check(&fetch(github.get(pull()))?, &params)?;

    // With `sha`, GitHub itself refuses a head that moves after the check.
    let body = json!({ "sha": params.sha, "merge_method": params.method });
    let merge: Merge = fetch(github.put(pull().chain(["merge"])).json(&body))?;
    if !merge.merged {
        return Err(Failure::Rejected(format!("GitHub did not merge it: {}", merge.message)));
    }
    Ok(json!({ "merge_commit": merge.sha }))
}

fn check(pull: &Pull, params: &Params) -> Result<()> {
    if pull.merged {
        Err(Failure::Rejected("the pull request has already been merged".into()))
    } else if pull.state != "open" {
        Err(Failure::Rejected("the pull request is closed".into()))
    } else if pull.head.sha != params.sha {
        let head = &pull.head.sha;
        Err(Failure::Invalid(format!("the head is now {head}; review that commit and propose it")))
    } else if pull.base.name != params.base {
        let (actual, approved) = (&pull.base.name, &params.base);
        Err(Failure::Invalid(format!("the pull request would merge into {actual}, not {approved}")))
    } else {
        Ok(())
    }
}

fn fetch<T: DeserializeOwned>(request: Request) -> Result<T> {
    let response =
        request.header("Accept", "application/vnd.github+json").header("X-GitHub-Api-Version", "2022-11-28").send()?;
    if response.is_success() {
        return response.json();
    }
    let detail = response.json().map_or_else(|_| response.text().into_owned(), |ApiError { message }| message);
    Err(match response.status {
        404 => response.failure("no such pull request, or the token cannot see the repository"),
        // Another merge landed at the same moment, and GitHub asks for a second try.
        405 if detail.starts_with("Base branch was modified") => Failure::Transient(response.describe(&detail)),
        // The head has moved.
        409 => Failure::Invalid(response.describe(&detail)),
        _ => response.failure(&detail),
    })
}
