//! The two HTTP interfaces that a guest can import. Both end in [`OutboundHttp::send`].

use std::sync::Arc;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use tokio::sync::mpsc;
use wasmtime_wasi_http::{Error as WasiError, RequestOptions, WasiBody, WasiHttpHooks};

use crate::limits::{HEADER_BYTES, Halt, HeldBodies, Limits, REQUEST_LINE_BYTES};
use crate::{Egress, Request, Response, SendError, Step};

/// What `blocking-write-and-flush` writes at most.
const CHUNK: usize = 4096;
/// A guest that writes a whole body before it sends the request would wait for ever on a small
/// buffer. So many bodies per run get a buffer as large as the `request` limit.
const BUFFERED_BODIES: usize = 4;

#[derive(Clone)]
pub(crate) struct OutboundHttp {
    egress: Arc<dyn Egress>,

    limits: Limits,
    bodies: HeldBodies,
    /// `wasi:http` sends on a task of its own, from where only this can end the run.
    halt: mpsc::Sender<Halt>,
    bodies_opened: usize,
}

impl OutboundHttp {
    pub fn new(egress: Arc<dyn Egress>, limits: &Limits, halt: mpsc::Sender<Halt>) -> Self {
        Self { egress, limits: *limits, bodies: HeldBodies::new(limits), halt, bodies_opened: 0 }
    }

    /// [`SendError::Stop`] is left for the caller to turn into [`Halt::Stopped`].
    pub async fn send(&self, request: Request) -> Result<Result<Response, SendError>, Halt> {
        self.limits.check_value(request.body.len() + request.url.len())?;
        self.check_body(request.body.len())?;
        let headers: usize = request.headers.iter().map(|(name, value)| name.len() + value.len() + 4).sum();
        if headers > HEADER_BYTES || request.method.len().max(request.url.len()) > REQUEST_LINE_BYTES {
            return Err(Halt::TooLarge("a request's URL is over 32KiB, or its headers are over 64KiB".into()));
        }
        Ok(self.egress.send(request).await)
    }

    pub fn next_step(&self) -> Step {
        self.egress.next_step()
    }

    fn check_body(&self, length: usize) -> Result<(), Halt> {
        if length > self.limits.request {
            return Err(Halt::TooLarge(format!("a body is over the `request` limit of {} bytes", self.limits.request)));
        }
        Ok(())
    }

    async fn send_wasi(
        &self,
        request: http::Request<WasiBody>,
    ) -> Result<Result<http::Response<WasiBody>, WasiError>, Halt> {
        let (head, mut stream) = request.into_parts();
        let mut body = self.bodies.hold();
        while let Some(frame) = stream.frame().await {
            match frame {
                Ok(frame) => frame.data_ref().map_or(Ok(()), |data| body.extend(data))?,
                Err(error) => return Ok(Err(error)),
            }
            self.check_body(body.as_ref().len())?;
        }
        let text = |value: &http::HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
        let request = Request {
            method: head.method.to_string(),
            url: head.uri.to_string(),
            headers: head.headers.iter().map(|(name, value)| (name.to_string(), text(value))).collect(),
            body: Bytes::from_owner(body),
        };
        let answer = match self.send(request).await? {
            Ok(answer) => answer,
            Err(SendError::NotSent(_)) => return Ok(Err(WasiError::DestinationUnavailable)),
            Err(SendError::NoAnswer(_)) => return Ok(Err(WasiError::HttpResponseIncomplete)),
            Err(SendError::Stop) => return Err(Halt::Stopped),
        };
        let mut body = self.bodies.hold();
        body.extend(&answer.body)?;
        let body = Full::new(Bytes::from_owner(body)).map_err(|never| match never {}).boxed_unsync();
        let head = http::Response::builder().status(answer.status);
        let head = answer.headers.iter().fold(head, |head, (name, value)| head.header(name, value));
        Ok(head.body(body).map_err(|_| WasiError::HttpProtocolError))
    }
}

type Finished = Box<dyn Future<Output = Result<(), WasiError>> + Send>;

impl WasiHttpHooks for OutboundHttp {
    fn send_request(
        &mut self,
        request: http::Request<WasiBody>,
        _: Option<RequestOptions>,
        _: Finished,
    ) -> Box<dyn Future<Output = Result<(http::Response<WasiBody>, Finished), WasiError>> + Send> {
        let outbound = self.clone();
        Box::new(async move {
            match outbound.send_wasi(request).await {
                Ok(answer) => Ok((answer?, Box::new(async { Ok(()) }) as Finished)),
                Err(halt) => {
                    _ = outbound.halt.try_send(halt);
                    // As with `http.send`, the call does not return.
                    std::future::pending().await
                }
            }
        })
    }

    fn p2_outgoing_body_buffer_chunks(&mut self) -> usize {
        self.bodies_opened += 1;
        if self.bodies_opened <= BUFFERED_BODIES { self.limits.request / CHUNK + 2 } else { 2 }
    }

    fn p2_outgoing_body_chunk_size(&mut self) -> usize {
        CHUNK
    }
}
