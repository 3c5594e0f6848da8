//! The one way out of the sandbox, which whoever runs a handler supplies.

use bytes::Bytes;

#[derive(Debug)]
pub struct Request {
    pub method: String,
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub body: Bytes,
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Bytes,
}

#[derive(Debug)]
pub enum SendError {
    NotSent(String),
    NoAnswer(String),
    /// Ends the run.
    Stop,
}

/// The only way out. `http.send` and `wasi:http` both lead here.
#[async_trait::async_trait]
pub trait Egress: Send + Sync {
    async fn send(&self, request: Request) -> Result<Response, SendError>;
}
