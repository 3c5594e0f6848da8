//! What one run may use. A guest's own memory limit does not bound what it can make the host hold,
//! so each such thing has a limit too.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use wasmtime::ResourceLimiter;

/// Live WASI resources, such as streams and requests.
pub(crate) const HANDLES: usize = 512;
/// One block of headers.
pub(crate) const HEADER_BYTES: usize = 64 << 10;
/// A request's method, scheme, host, or path and query.
pub(crate) const REQUEST_LINE_BYTES: usize = 32 << 10;
pub(crate) const RANDOM_BYTES: u64 = 1 << 20;
/// Core instances, memories or tables in one component. Python needs 14 instances.
pub(crate) const CORE_ITEMS: usize = 200;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub timeout: Duration,
    /// All of the guest's memories and tables together.
    pub memory: usize,
    /// One request's body.
    pub request: usize,
    /// One answer's body, which the `Egress` enforces.
    pub answer: usize,
    pub result: usize,
    pub logs: usize,
}

impl Limits {
    /// Stops a guest that passes the host far more than any limit would take.
    pub(crate) fn check_value(&self, bytes: usize) -> Result<(), Halt> {
        if bytes > self.request.max(self.result).saturating_add(1 << 20) {
            return Err(Halt::Memory("the handler passed a value far over the `request` and `result` limits".into()));
        }
        Ok(())
    }
}

/// Why the host ended a run. As an error of our own it can be told from the guest's traps.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Halt {
    #[error("{0}")]
    Memory(String),
    #[error("{0}")]
    TooLarge(String),
    #[error("the executor has no memory or address space left for the handler; raise its limits, or lower `runs`")]
    NoHostMemory,
    #[error("stopped by the host")]
    Stopped,
}

/// Whether the system refused to map memory.
pub(crate) fn lacks_memory(error: &wasmtime::Error) -> bool {
    error.chain().any(|cause| {
        cause.downcast_ref() == Some(&rustix::io::Errno::NOMEM)
            || cause.downcast_ref::<std::io::Error>().is_some_and(|it| it.kind() == std::io::ErrorKind::OutOfMemory)
    })
}

/// Counts across memories and tables, where wasmtime's `StoreLimits` counts each memory alone.
pub(crate) struct GuestMemory {
    pub left: usize,
}

impl GuestMemory {
    fn take(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        let over = || Halt::Memory("the handler passed its `memory` limit".into());
        self.left = self.left.checked_sub(bytes).ok_or_else(over)?;
        Ok(true)
    }
}

impl ResourceLimiter for GuestMemory {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.take(desired.saturating_sub(current))
    }

    /// The guest would only abort, and so look like the one at fault.
    fn memory_grow_failed(&mut self, error: wasmtime::Error) -> wasmtime::Result<()> {
        if lacks_memory(&error) { Err(Halt::NoHostMemory.into()) } else { Ok(()) }
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.take(desired.saturating_sub(current).saturating_mul(size_of::<usize>()))
    }

    fn instances(&self) -> usize {
        CORE_ITEMS
    }

    fn tables(&self) -> usize {
        CORE_ITEMS
    }

    fn memories(&self) -> usize {
        CORE_ITEMS
    }
}

/// The bytes of bodies that the host holds for a guest: requests in flight, and answers not yet read.
#[derive(Clone)]
pub(crate) struct HeldBodies(Arc<AtomicUsize>);

/// A body that counts against [`HeldBodies`] until it is dropped.
pub(crate) struct Held {
    bytes: Vec<u8>,
    account: HeldBodies,
}

impl HeldBodies {
    pub fn new(limits: &Limits) -> Self {
        Self(Arc::new(limits.request.max(limits.answer).saturating_mul(4).into()))
    }

    pub fn hold(&self) -> Held {
        Held { bytes: Vec::new(), account: self.clone() }
    }
}

impl Held {
    pub fn extend(&mut self, more: &[u8]) -> Result<(), Halt> {
        let taken =
            self.account.0.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(more.len()));
        taken.map_err(|_| Halt::Memory("the handler holds too many unsent requests or unread answers".into()))?;
        self.bytes.extend_from_slice(more);
        Ok(())
    }
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.account.0.fetch_add(self.bytes.len(), Ordering::Relaxed);
    }
}
