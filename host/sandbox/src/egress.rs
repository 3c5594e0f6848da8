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

/// What `builtin:request` is to do next.
#[derive(Debug)]
pub enum Step {
    Send(Request),
    /// The upstream did not accept the last request, for this reason.
    Refused(String),
    Done,
    /// Ends the run.
    Stop,
}

/// The only way out. `http.send` and `wasi:http` both lead here.
#[async_trait::async_trait]
pub trait Egress: Send + Sync {
    async fn send(&self, request: Request) -> Result<Response, SendError>;

    fn next_step(&self) -> Step;
}
