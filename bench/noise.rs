//! A client that repeats one request whatever the answer, and ignores `Retry-After`.
//!
//! The file holds the request's head, an empty line, and its body, in which `@` becomes a number that is never repeated.
//! Five times a second it prints a line of JSON, with how many it has sent and how many of each answer it has had.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use crate::{Stream, connect, receive, send};

const REPORT_EVERY: Duration = Duration::from_millis(200);

pub struct Pace {
    pub clients: u32,
    /// Over all the clients. Zero is without pause.
    pub per_second: u32,
}

struct Noise<'a> {
    address: SocketAddr,
    head: String,
    body: &'a str,
    end: Instant,
    sent: AtomicU64,
    answers: Mutex<BTreeMap<String, u64>>,
}

pub fn make(address: SocketAddr, request: &str, pace: &Pace, length: Duration) -> io::Result<()> {
    let (head, body) = request.split_once("\n\n").ok_or_else(|| io::Error::other("the request has no empty line"))?;
    // A wrong address is an error, and not an answer to count.
    connect(address)?;
    let start = Instant::now();
    let head = head.replace('\n', "\r\n");
    let noise = &Noise { address, head, body, end: start + length, sent: 0.into(), answers: Mutex::default() };
    let gap = Duration::from_secs(1).checked_div(pace.per_second).unwrap_or_default();
    thread::scope(|scope| {
        for client in 0..pace.clients {
            scope.spawn(move || noise.repeat(start + gap * client, gap * pace.clients));
        }
        while Instant::now() < noise.end {
            noise.report();
            thread::sleep(REPORT_EVERY);
        }
    });
    Ok(())
}

impl Noise<'_> {
    fn repeat(&self, mut due: Instant, period: Duration) {
        let mut kept = None;
        while due < self.end {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            let body = self.body.replace('@', &self.sent.fetch_add(1, Ordering::Relaxed).to_string());
            // The gate may close a connection after a refusal, so a failure on a kept one is tried again.
            let exchange = kept.take().and_then(|stream| self.exchange(stream, &body).ok());
            let exchange = exchange.or_else(|| connect(self.address).and_then(|it| self.exchange(it, &body)).ok());
            let mut kind = "no answer".to_owned();
            if let Some((stream, answer)) = exchange {
                kept = Some(stream);
                kind = answer;
            }
            *self.answers.lock().unwrap_or_else(PoisonError::into_inner).entry(kind).or_default() += 1;
            due = Instant::now().max(due + period);
        }
    }

    /// Gives the connection back, with the answer's status.
    fn exchange(&self, mut stream: Stream, body: &str) -> io::Result<(Stream, String)> {
        // A refusal can come before the whole body has been taken, and can still be read.
        _ = send(&mut stream, &self.head, body);
        let (first_line, _) = receive(&mut stream)?;
        Ok((stream, first_line.split(' ').nth(1).unwrap_or_default().to_owned()))
    }

    fn report(&self) {
        let answers = self.answers.lock().unwrap_or_else(PoisonError::into_inner).clone();
        println!(r#"{{"sent":{},"answers":{answers:?}}}"#, self.sent.load(Ordering::Relaxed));
    }
}
