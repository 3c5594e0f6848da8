//! Stand-ins for a mail service and a code host, for the demo's inbox. Nothing is sent or merged.

use axum::extract::Path;
use axum::http::StatusCode;
use axum::routing::{get, post, put};
use axum::{Json, Router};
use serde_json::{Value, json};

/// Comments on it are answered with a 502, so that the inbox has an unknown outcome to resolve.
const UNRELIABLE_REPOSITORY: &str = "status";

pub fn routes() -> Router {
    let pull = json!({
        "state": "open", "merged": false, "title": "Release 4.19", "user": { "login": "release-manager" },
        "base": { "ref": "main", "sha": "c04d8e2b7f1a96350de4b8a1c7f2936d5e0b4a87" },
        "head": { "ref": "release-4.19", "sha": "9f2c41d7be05a3c8e61f4b7d20a95c3e8d17f6b4" },
    });
    let merged = json!({ "merged": true, "message": "Merged", "sha": "5b8e0c7a41d29f63e8a07c15b4d92e6f30a8c7d1" });
    let runs = json!({ "total_count": 1, "check_runs": [{ "status": "completed", "conclusion": "success" }] });
    let status = json!({ "total_count": 0, "state": "pending" });
    Router::new()
        .route("/github/repos/{owner}/{repository}/commits/{sha}/check-runs", get(Json(runs)))
        .route("/github/repos/{owner}/{repository}/commits/{sha}/status", get(Json(status)))
        .route("/resend/emails", post(Json(json!({ "id": "stand-in" }))))
        .route("/github/repos/{owner}/{repository}/issues/{number}/comments", post(comment))
        .route("/github/repos/{owner}/{repository}/pulls/{number}", get(Json(pull)))
        .route("/github/repos/{owner}/{repository}/pulls/{number}/merge", put(Json(merged)))
}

async fn comment(Path((_, repository, number)): Path<(String, String, u64)>) -> (StatusCode, Json<Value>) {
    if repository == UNRELIABLE_REPOSITORY {
        (StatusCode::BAD_GATEWAY, Json(json!({ "message": "Bad gateway" })))
    } else {
        (StatusCode::CREATED, Json(json!({ "id": number })))
    }
}
