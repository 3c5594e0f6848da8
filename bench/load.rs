//! The two ends of the benchmarks, small enough to leave the processors to what is measured.
//!
//! - `upstream` prints its address and answers everything like a payment API. `GET /last` tells when
//!   the last POST came, in nanoseconds since the Unix epoch, and `GET /items/BYTES` gives a JSON list of that size.
//! - `drive ADDRESSES TOKEN BODY CLIENTS SECONDS` proposes BODY, in which `@` becomes a number that is
//!   never repeated and `#` one below 100. The clients are spread over the addresses, which commas divide.
//!   After warming up, it prints figures for those that succeeded, as JSON.
//! - `floor UPSTREAM FILE` prints its address and does the least that a durable gate could: a flush,
//!   the request, and another flush.
//! - `noise ADDRESS FILE CLIENTS PER_SECOND SECONDS` repeats a request, as noise.rs describes.
//! - `relay SOCKET` stands for a network in front of a Unix socket, as relay.rs describes.

mod noise;
mod relay;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant, SystemTime};

const LONGEST_WARM_UP: Duration = Duration::from_secs(1);
const PAGE: [u8; 4096] = [1; 4096];
const REFUND: &str = r#"{"id":"re_1","currency":"usd","status":"succeeded"}"#;
const ITEM: &str = r#"{"id":1234567,"name":"www.example.com","type":"A","ttl":3600}"#;

type Stream = BufReader<TcpStream>;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    match args.iter().map(String::as_str).collect::<Vec<_>>().as_slice() {
        ["upstream"] => upstream()?,
        ["floor", upstream, file] => floor(upstream.parse()?, &File::create(file)?)?,
        ["relay", socket] => relay::serve(socket.as_ref())?,
        ["noise", address, file, clients, per_second, seconds] => {
            let pace = noise::Pace { clients: clients.parse()?, per_second: per_second.parse()? };
            let length = Duration::try_from_secs_f64(seconds.parse()?)?;
            noise::make(address.parse()?, &std::fs::read_to_string(file)?, &pace, length)?
        }
        ["drive", addresses, token, body, clients, seconds] => {
            let addresses = addresses.split(',').map(str::parse).collect::<Result<_, _>>()?;
            let target = Target { addresses, token, body };
            drive(&target, clients.parse()?, Duration::try_from_secs_f64(seconds.parse()?)?)?
        }
        _ => return Err("the first lines of load.rs give its usage".into()),
    }
    Ok(())
}

fn since_epoch() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

fn connect(address: SocketAddr) -> io::Result<Stream> {
    if !address.ip().is_loopback() {
        return Err(io::Error::other("load goes only to loopback"));
    }
    TcpStream::connect(address).map(BufReader::new)
}

/// Reads one HTTP message that has a `Content-Length` or no body, and returns its first line and body.
fn receive(stream: &mut Stream) -> io::Result<(String, String)> {
    let (mut first, mut line, mut length) = (String::new(), String::new(), 0);
    stream.read_line(&mut first)?;
    while line != "\r\n" {
        line.clear();
        if stream.read_line(&mut line)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        line.make_ascii_lowercase();
        if let Some(value) = line.strip_prefix("content-length:") {
            length = value.trim().parse().map_err(io::Error::other)?;
        }
    }
    let mut body = vec![0; length];
    stream.read_exact(&mut body)?;
    Ok((first, String::from_utf8(body).map_err(io::Error::other)?))
}

fn send(stream: &mut Stream, head: &str, body: &str) -> io::Result<()> {
    stream.get_mut().write_all(format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).as_bytes())
}

/// Gives each connection a thread, until the process is ended.
fn listen(attend: impl Fn(Stream) -> io::Result<()> + Sync) -> io::Result<()> {
    let (listener, attend) = (TcpListener::bind("127.0.0.1:0")?, &attend);
    println!("{}", listener.local_addr()?);
    std::thread::scope(|scope| {
        for stream in listener.incoming() {
            let stream = BufReader::new(stream?);
            scope.spawn(move || attend(stream));
        }
        Ok(())
    })
}

fn upstream() -> io::Result<()> {
    let last_post = AtomicU64::new(0);
    listen(|mut stream| {
        loop {
            let (request, _) = receive(&mut stream)?;
            if request.starts_with("POST") {
                last_post.store(since_epoch().as_nanos() as u64, Ordering::Relaxed);
            }
            let body = if request.starts_with("GET /last") {
                last_post.load(Ordering::Relaxed).to_string()
            } else if let Some(rest) = request.strip_prefix("GET /items/") {
                items(rest.split([' ', '?']).next().unwrap_or_default().parse().map_err(io::Error::other)?)
            } else {
                REFUND.to_owned()
            };
            send(&mut stream, "HTTP/1.1 200 OK", &body)?;
        }
    })
}

fn items(bytes: usize) -> String {
    format!("[{}]", vec![ITEM; bytes / (ITEM.len() + 1)].join(","))
}

fn floor(upstream: SocketAddr, file: &File) -> io::Result<()> {
    let flush = || file.write_all_at(&PAGE, 0).and_then(|()| file.sync_data());
    listen(|mut client| {
        let mut upstream = connect(upstream)?;
        loop {
            let (_, body) = receive(&mut client)?;
            flush()?;
            send(&mut upstream, "POST /v1/refunds HTTP/1.1", &body)?;
            receive(&mut upstream)?;
            flush()?;
            send(&mut client, "HTTP/1.1 200 OK", r#"{"state":"succeeded"}"#)?;
        }
    })
}

struct Target<'a> {
    addresses: Vec<SocketAddr>,
    token: &'a str,
    body: &'a str,
}

fn drive(target: &Target, clients: usize, length: Duration) -> io::Result<()> {
    // No gate ends a proposal in a microsecond, so the next run starts above this one's numbers.
    let serial = &AtomicU64::new(since_epoch().as_micros() as u64);
    // Each is answered once before any load: a busy Node accepts slowly, which would count as latency.
    let addresses = target.addresses.iter().copied().cycle().take(clients);
    let mut streams = addresses.map(connect).collect::<io::Result<Vec<_>>>()?;
    streams.iter_mut().try_for_each(|stream| propose(stream, target, serial).map(drop))?;
    let start = Instant::now() + LONGEST_WARM_UP.min(length / 3);
    let outcomes = std::thread::scope(|scope| {
        let spawn = |stream| scope.spawn(move || client(stream, target, serial, start..start + length));
        let threads: Vec<_> = streams.into_iter().map(spawn).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|_| Err(io::Error::other("a client panicked"))))
            .collect::<io::Result<Vec<_>>>()
    })?;
    let mut times: Vec<_> = outcomes.iter().flatten().flatten().collect();
    times.sort();
    let (succeeded, others) = (times.len(), outcomes.iter().flatten().count() - times.len());
    let at = |share: usize| times.get(succeeded * share / 100).map_or(0.0, |time| time.as_secs_f64() * 1e3);
    let (rate, median, p99) = (succeeded as f64 / length.as_secs_f64(), at(50), at(99));
    println!(r#"{{"succeeded":{succeeded},"others":{others},"rate":{rate},"median":{median},"p99":{p99}}}"#);
    Ok(())
}

/// How long each proposal that ended in `window` took; `None` where it did not succeed.
fn client(
    mut stream: Stream,
    target: &Target,
    serial: &AtomicU64,
    window: Range<Instant>,
) -> io::Result<Vec<Option<Duration>>> {
    let mut outcomes = Vec::new();
    loop {
        let outcome = propose(&mut stream, target, serial)?;
        match Instant::now() {
            now if now > window.end => return Ok(outcomes),
            now if now > window.start => outcomes.push(outcome),
            _ => {}
        }
    }
}

fn propose(stream: &mut Stream, target: &Target, serial: &AtomicU64) -> io::Result<Option<Duration>> {
    let head = format!("POST /v1/proposals?wait=30 HTTP/1.1\r\nhost: gate\r\nauthorization: Bearer {}", target.token);
    let number = serial.fetch_add(1, Ordering::Relaxed);
    let body = target.body.replace('@', &number.to_string()).replace('#', &(number % 100).to_string());
    let sent = Instant::now();
    send(stream, &head, &body)?;
    Ok(receive(stream)?.1.contains(r#""state":"succeeded""#).then(|| sent.elapsed()))
}
