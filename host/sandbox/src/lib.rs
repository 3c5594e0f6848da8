//! Runs a handler component against a `send` function. It knows no secret and no policy.
//!
//! Each run gets a fresh instance. All of WASI 0.2 links, because language runtimes import it, but
//! only clocks, randomness and captured output work.

mod cache;
mod clock;
mod egress;
mod error;
mod guest;
mod invocation;
mod limits;
mod logs;
mod outbound_http;
mod run;
mod runtime;
mod wit;

use std::path::PathBuf;
use std::sync::Arc;

use wasmtime::Engine;
use wasmtime::component::Component;

pub use self::egress::{Egress, Request, Response, SendError, Step};
pub use self::error::{Cause, LoadError};
pub use self::invocation::{Failure, Invocation, Upstream};
pub use self::limits::Limits;
pub use self::run::{Ending, Run};
use self::runtime::Runtime;
use self::wit::Linked;

pub struct Sandbox {
    /// Absent where its address space cannot be had.
    pooled: Option<Arc<Runtime>>,
    on_demand: Arc<Runtime>,
    cache: Option<cache::Cache>,
    clock: clock::Clock,
}

/// A compiled component whose imports and exports fit the contract.
#[derive(Clone)]
pub struct Handler {
    linked: Linked,
    runtime: Arc<Runtime>,
    room: u32,
}

impl Sandbox {
    /// Compiled code is kept in `cache`, if that folder belongs to this user alone.
    pub fn new(cache: Option<PathBuf>) -> Result<Self, LoadError> {
        let build = || -> wasmtime::Result<Self> {
            let pooled = Runtime::pooled().ok().map(Arc::new);
            let on_demand = Arc::new(if pooled.is_some() { Runtime::on_demand()? } else { Runtime::compact()? });
            let cache = cache.and_then(|folder| cache::Cache::open(folder, on_demand.engine()));
            let engines = pooled.iter().chain([&on_demand]).map(|runtime| runtime.engine().clone());
            Ok(Self { clock: clock::Clock::start(engines.collect())?, pooled, on_demand, cache })
        };
        build().map_err(|error| LoadError::Start(Cause(error)))
    }

    /// The handler whose component has this SHA-256, if it has been compiled before. Blocks.
    pub fn load_cached(&self, sha256: &str) -> Option<Handler> {
        let entry = self.cache.as_ref()?.find(sha256)?;
        self.place(|engine| entry.load(engine)).ok()
    }

    /// Blocks, for seconds if the component is large.
    pub fn compile(&self, bytes: &[u8]) -> Result<Handler, LoadError> {
        if !bytes.starts_with(b"\0asm\x0d\0\x01\0") {
            return Err(if bytes.starts_with(b"\0asm") { LoadError::CoreModule } else { LoadError::NotWebAssembly });
        }
        // Each compile has threads of its own. In a shared pool a small component would queue behind a large one.
        let threads = rayon::ThreadPoolBuilder::new().build().map_err(|error| LoadError::Start(Cause(error.into())))?;
        let code = threads.install(|| self.precompile(bytes))?;
        #[expect(unsafe_code, reason = "wasmtime cannot validate native code")]
        // SAFETY: wasmtime has just made these bytes, and they have not left this process.
        let handler = self.place(|engine| unsafe { Component::deserialize(engine, &code) })?;
        if let Some(cache) = &self.cache {
            cache.save(&hex::encode(<sha2::Sha256 as sha2::Digest>::digest(bytes)), &code);
        }
        Ok(handler)
    }

    /// The code suits both runtimes.
    fn precompile(&self, bytes: &[u8]) -> Result<Vec<u8>, LoadError> {
        tracing::debug!(bytes = bytes.len(), "compiling a component");
        self.on_demand.engine().precompile_component(bytes).map_err(|error| LoadError::Compile(Cause(error)))
    }

    /// Loads compiled code into the pool, or beside it if the pool refuses its shape.
    fn place(&self, load: impl Fn(&Engine) -> wasmtime::Result<Component>) -> Result<Handler, LoadError> {
        let in_pool = self.pooled.as_ref().and_then(|pooled| Some((pooled, load(pooled.engine()).ok()?)));
        let (runtime, component) = match in_pool {
            Some(placed) => placed,
            None => (&self.on_demand, load(self.on_demand.engine()).map_err(|error| LoadError::Compile(Cause(error)))?),
        };
        let linked = Linked::new(&runtime.linker, &component)?;
        Ok(Handler { linked, runtime: runtime.clone(), room: runtime.room_for(&component) })
    }

    /// Gives compiled code that only one of this cache and the one in `folder` has to the other. Blocks.
    pub fn share_cached(&self, folder: PathBuf, sha256: &str) {
        if let (Some(own), Some(other)) = (&self.cache, cache::Cache::open(folder, self.on_demand.engine())) {
            own.copy_from(&other, sha256);
            other.copy_from(own, sha256);
        }
    }

    /// Whether compiled code is kept at all.
    pub fn has_cache(&self) -> bool {
        self.cache.is_some()
    }

    /// Deletes old compiled code, except that of the components with these hashes. Blocks.
    pub fn prune_cache(&self, in_use: &[String]) {
        if let Some(cache) = &self.cache {
            cache.prune(in_use);
        }
    }
}
