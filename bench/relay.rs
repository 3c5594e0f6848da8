//! A loopback port in front of a Unix socket, which lengthens each round trip as a network would.
//!
//! It prints its address. Each line of standard input then sets the delay, in microseconds, and is echoed once it holds.
//! Only answers are delayed, by the whole round trip. The two ends cannot tell that from half each way, and it takes
//! half the timers.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

const LARGEST_READ: usize = 64 * 1024;

static DELAY_MICROSECONDS: AtomicU64 = AtomicU64::new(0);

/// Bytes of an answer, and when the client is to have them.
struct Delayed {
    bytes: Vec<u8>,
    due: Instant,
}

pub fn serve(socket: &Path) -> io::Result<()> {
    // Linux lets a sleep run 50 µs over by default. If that cannot be changed, the measured round trip shows it.
    _ = std::fs::write("/proc/self/timerslack_ns", "1");
    thread::spawn(follow_standard_input);
    crate::listen(|client| attend(&client.into_inner(), &UnixStream::connect(socket)?))
}

fn follow_standard_input() -> io::Result<()> {
    for line in io::stdin().lines() {
        let line = line?;
        DELAY_MICROSECONDS.store(line.parse().map_err(io::Error::other)?, Ordering::Relaxed);
        println!("{line}");
    }
    Ok(())
}

fn attend(client: &TcpStream, server: &UnixStream) -> io::Result<()> {
    client.set_nodelay(true)?;
    // Reading has its own thread, so that bytes which follow others closely are not delayed twice.
    let (queue, queued) = mpsc::channel();
    thread::scope(|scope| {
        scope.spawn(move || read_answers(server, &queue));
        scope.spawn(move || {
            _ = deliver(queued, client);
            client.shutdown(Shutdown::Both)
        });
        _ = forward_requests(client, server);
        server.shutdown(Shutdown::Both)
    })
}

fn forward_requests(mut client: &TcpStream, mut server: &UnixStream) -> io::Result<()> {
    let mut buffer = vec![0; LARGEST_READ];
    while let length @ 1.. = client.read(&mut buffer)? {
        server.write_all(&buffer[..length])?;
    }
    Ok(())
}

fn read_answers(mut server: &UnixStream, queue: &Sender<Delayed>) -> io::Result<()> {
    let mut buffer = vec![0; LARGEST_READ];
    while let length @ 1.. = server.read(&mut buffer)? {
        let due = Instant::now() + Duration::from_micros(DELAY_MICROSECONDS.load(Ordering::Relaxed));
        queue.send(Delayed { bytes: buffer[..length].to_vec(), due }).map_err(io::Error::other)?;
    }
    Ok(())
}

fn deliver(queued: Receiver<Delayed>, mut client: &TcpStream) -> io::Result<()> {
    for Delayed { bytes, due } in queued {
        thread::sleep(due.saturating_duration_since(Instant::now()));
        client.write_all(&bytes)?;
    }
    Ok(())
}
